// What the cache keeps about a callback, as bytes and back. Decoding throws for damage.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/console/console.h"
#include "compiler/passes/pass_record.h"
#include "compiler/python/messages.h"

namespace ge {

using StringMap = std::map<std::string, std::string>;

struct CallbackDetails {
  double seconds = 0;
  std::vector<Printed> printed;
  // What it learned from the compiler rather than from the machine, as digests.
  StringMap constants;  // By id in the ConstantTable.
  StringMap options;    // Unset ones too.
  // The answers to the queries that inference made on its behalf, by their requests' digests.
  StringMap answers;
};

std::string Encode(const CallbackDetails& details);
CallbackDetails DecodeDetails(const std::string& bytes);

std::string Encode(const std::vector<Registrations>& plugins);
std::vector<Registrations> DecodeRegistrations(const std::string& bytes);

std::string Encode(PassRecord record);
PassRecord DecodePassRecord(std::string bytes);

}  // namespace ge
