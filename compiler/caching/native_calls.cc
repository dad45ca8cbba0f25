#include "compiler/caching/native_calls.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <mutex>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/caching/build_key.h"
#include "compiler/caching/tracker.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using Kind = cache::Dependency::Kind;
using rt2::Text;

// In three classes: for all watched objects, for all but Python, and only for foreign ones.
enum class Effect : uint8_t {
  kTimeZone,
  kLocale,
  kOpen,    // Its flags follow the path.
  kStream,  // Its mode follows the path.
  kLook,
  kList,
  kResolve,
  kCurrentFolder,
  kVariable,
  kChange,
  kOutside,
  kSystemCall,
};

// Python's own reads are watched in Python, where it is known on whose behalf they are made. Our
// libraries ask about the clock and the cores, but give the same results whatever they hear. So
// does Expat, whose random numbers only salt its tables.
enum class Owner : uint8_t { kPython, kOurs, kForeign };
constexpr std::array kLastEffects = {Effect::kLocale, Effect::kChange, Effect::kSystemCall};

struct Function {
  const char* name;
  Effect effect;
  int path = 0;        // Which argument it is.
  bool is_at = false;  // Then the argument before it is the folder that it starts from.
};

using enum Effect;
// clang-format off
constexpr auto kFunctions = std::to_array<Function>({
    {"localtime", kTimeZone}, {"localtime_r", kTimeZone}, {"mktime", kTimeZone},
    {"tzset", kTimeZone}, {"ctime_r", kTimeZone}, {"strftime", kTimeZone}, {"wcsftime", kTimeZone},
    {"setlocale", kLocale}, {"newlocale", kLocale},
    {"open", kOpen}, {"open64", kOpen}, {"__open_2", kOpen}, {"__open64_2", kOpen},
    {"openat", kOpen, 1, true}, {"openat64", kOpen, 1, true},
    {"__openat_2", kOpen, 1, true}, {"__openat64_2", kOpen, 1, true},
    {"fopen", kStream}, {"fopen64", kStream}, {"freopen", kStream}, {"freopen64", kStream},
    {"stat", kLook}, {"stat64", kLook}, {"lstat", kLook}, {"lstat64", kLook}, {"access", kLook},
    {"__xstat", kLook, 1}, {"__xstat64", kLook, 1}, {"__lxstat", kLook, 1},
    {"__lxstat64", kLook, 1}, {"fstatat", kLook, 1, true}, {"fstatat64", kLook, 1, true},
    {"__fxstatat", kLook, 2, true}, {"__fxstatat64", kLook, 2, true}, {"statx", kLook, 1, true},
    {"faccessat", kLook, 1, true}, {"readlink", kLook}, {"readlinkat", kLook, 1, true},
    {"opendir", kList}, {"scandir", kList}, {"scandir64", kList}, {"fdopendir", kList, 1, true},
    {"realpath", kResolve}, {"__realpath_chk", kResolve}, {"getcwd", kCurrentFolder},
    {"getenv", kVariable}, {"secure_getenv", kVariable},
    {"creat", kChange}, {"creat64", kChange}, {"mkdir", kChange}, {"mkdirat", kChange},
    {"mkstemp", kChange}, {"mkstemp64", kChange}, {"mkostemp", kChange}, {"mkdtemp", kChange},
    {"remove", kChange}, {"unlink", kChange}, {"unlinkat", kChange}, {"rmdir", kChange},
    {"rename", kChange}, {"renameat", kChange}, {"link", kChange}, {"symlink", kChange},
    {"chmod", kChange}, {"truncate", kChange}, {"chdir", kChange}, {"setenv", kChange},
    {"putenv", kChange}, {"unsetenv", kChange}, {"posix_spawn", kChange},
    {"posix_spawnp", kChange}, {"fork", kChange}, {"system", kChange}, {"popen", kChange},
    {"socket", kOutside}, {"getaddrinfo", kOutside}, {"gethostname", kOutside},
    {"uname", kOutside}, {"getpid", kOutside}, {"getuid", kOutside}, {"glob", kOutside},
    {"time", kOutside}, {"gettimeofday", kOutside}, {"clock_gettime", kOutside},
    {"clock", kOutside}, {"getrandom", kOutside}, {"getentropy", kOutside},
    {"arc4random", kOutside}, {"syscall", kSystemCall}});
// clang-format on

// Each takes at most seven integers and pointers, and returns one, so one signature passes them on.
using Word = intptr_t;
using Arguments = std::array<Word, 7>;
std::array<std::atomic<Word (*)(Word, ...)>, kFunctions.size()> originals;

const char* AsText(Word word) {
  return word != 0 ? reinterpret_cast<const char*>(word) : "";  // NOLINT(performance-no-int-to-ptr)
}

std::string PathAt(Word folder, const std::string& path) {
  if (static_cast<int>(folder) == AT_FDCWD || path.starts_with('/')) return path;
  std::error_code closed;
  return std::filesystem::read_symlink(Text("/proc/self/fd/{}", static_cast<int>(folder)), closed) /
         path;
}

void NoteAccess(const std::string& path, bool writes, Owner owner) {
  if (writes) return tracker::NoteUntracked(Text("it wrote to '{}'", path));
  if (owner == Owner::kOurs && (path.starts_with("/proc/") || path.starts_with("/sys/"))) return;
  tracker::NoteRead({Kind::kContent, path});
  tracker::NoteRead({Kind::kLinkTarget, path});
}

bool Writes(Word flags) { return (flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) != 0; }

void NoteSystemCall(const Arguments& arguments) {
  const Word number = arguments[0];
  if (number == SYS_openat2) {
    const Word flags = *reinterpret_cast<const Word*>(AsText(arguments[3]));
    NoteAccess(PathAt(arguments[1], AsText(arguments[2])), Writes(flags), Owner::kForeign);
  } else if (number != SYS_futex && number != SYS_gettid && number != SYS_mbind) {
    tracker::NoteUntracked(Text("its native code made the system call {}", number));
  }
}

void NoteCall(const Function& function, Owner owner, const Arguments& arguments) {
  const auto path = [&] {
    const bool has_name = std::string_view(function.name) != "fdopendir";
    const std::string name = has_name ? AsText(arguments[function.path]) : "";
    return function.is_at ? PathAt(arguments[function.path - 1], name) : name;
  };
  switch (function.effect) {
    case kTimeZone:
      return tracker::NoteTimeZone();
    case kLocale:
      // The empty name, unlike none, stands for the locale of the environment.
      if (arguments[1] == 0 || *AsText(arguments[1]) != '\0') return;
      for (const char* name : {"LANG", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES",
                               "LC_MONETARY", "LC_NUMERIC", "LC_TIME", "LOCPATH"}) {
        tracker::NoteRead({Kind::kEnvironment, name});
      }
      return;
    case kOpen:
      return NoteAccess(path(), Writes(arguments[function.path + 1]), owner);
    case kStream: {
      const std::string_view mode = AsText(arguments[1]);
      return NoteAccess(path(), !mode.starts_with('r') || mode.find('+') != mode.npos, owner);
    }
    case kLook:
      return NoteAccess(path(), false, owner);
    case kList:
      tracker::NoteRead({Kind::kListing, path()});
      return;
    case kResolve:
      tracker::NoteRead({Kind::kRealPath, path()});
      if (path().starts_with('/')) return;
      [[fallthrough]];
    case kCurrentFolder:
      return tracker::NoteBase(kWorkingFolder);
    case kVariable:
      tracker::NoteRead({Kind::kEnvironment, path()});
      return;
    case kSystemCall:
      return NoteSystemCall(arguments);
    default:
      return tracker::NoteUntracked(Text("its native code called {}", function.name));
  }
}

Word Intercept(size_t index, Owner owner, const Arguments& arguments) {
  if (tracker::CurrentActor() != Actor::kCompiler) {
    const int error = errno;
    NoteCall(kFunctions[index], owner, arguments);
    errno = error;
  }
  return std::apply(originals[index].load(), arguments);
}

template <size_t kIndex, Owner kOwner>
Word Watcher(Word a, Word b, Word c, Word d, Word e, Word f, Word g) {
  return Intercept(kIndex, kOwner, {a, b, c, d, e, f, g});
}

template <Owner kOwner, size_t... kIndices>
constexpr auto Watchers(std::index_sequence<kIndices...> /*all*/) {
  return std::array{&Watcher<kIndices, kOwner>...};
}
constexpr auto kOurWatchers = Watchers<Owner::kOurs>(std::make_index_sequence<kFunctions.size()>());
constexpr auto kForeignWatchers =
    Watchers<Owner::kForeign>(std::make_index_sequence<kFunctions.size()>());

struct Object {
  std::string_view path;
  uintptr_t base;
  std::span<const Elf64_Phdr> segments;

  template <class T>
  T* At(uintptr_t address) const {  // The loader has relocated some addresses, and not others.
    return reinterpret_cast<T*>(address < base ? base + address : address);  // NOLINT
  }
  bool Holds(const void* address, uint32_t type) const {
    return std::ranges::any_of(segments, [&](const Elf64_Phdr& segment) {
      return segment.p_type == type &&
             reinterpret_cast<uintptr_t>(address) - base - segment.p_vaddr < segment.p_memsz;
    });
  }
  uintptr_t Dynamic(int64_t tag) const {
    const auto segment = std::ranges::find(segments, PT_DYNAMIC, &Elf64_Phdr::p_type);
    if (segment == segments.end()) return 0;
    for (auto* entry = At<Elf64_Dyn>(base + segment->p_vaddr); entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }
};

void Replace(const Object& object, void** slot, size_t index, Owner owner) {
  if (originals[index] == nullptr) {
    // A slot may be unresolved, and a name may lead to a program's own stub or, if old, nowhere.
    void* original = dlsym(RTLD_DEFAULT, kFunctions[index].name);
    if (object.Holds(original, PT_LOAD)) original = dlsym(RTLD_NEXT, kFunctions[index].name);
    if (original == nullptr && !object.Holds(*slot, PT_LOAD)) original = *slot;
    if (original == nullptr) return;
    originals[index] = reinterpret_cast<Word (*)(Word, ...)>(original);
  }
  // The loader has made the whole pages of this segment read-only.
  const uintptr_t size = getpagesize();
  char* page = object.At<char>(reinterpret_cast<uintptr_t>(slot) / size * size);
  const bool is_sealed = object.Holds(page + size - 1, PT_GNU_RELRO);
  if (mprotect(page, size, PROT_READ | PROT_WRITE) != 0) {
    const Actor actor = tracker::SetActor(Actor::kPlugin);
    tracker::NoteUntracked(Text("the system does not let {} be watched", object.path));
    tracker::SetActor(actor);
    return;
  }
  *slot = reinterpret_cast<void*>((owner == Owner::kOurs ? kOurWatchers : kForeignWatchers)[index]);
  if (is_sealed) mprotect(page, size, PROT_READ);
}

void Watch(const Object& object, Owner owner) {
  const auto* symbols = object.At<const Elf64_Sym>(object.Dynamic(DT_SYMTAB));
  const char* names = object.At<const char>(object.Dynamic(DT_STRTAB));
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    for (const Elf64_Rela& use : std::span(object.At<const Elf64_Rela>(object.Dynamic(table)),
                                           object.Dynamic(size) / sizeof(Elf64_Rela))) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(use.r_info)];
      if (symbol.st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      const std::string_view name = names + symbol.st_name;
      const auto* function = std::ranges::find(kFunctions, name, &Function::name);
      if (function != kFunctions.end() &&
          function->effect <= kLastEffects[static_cast<size_t>(owner)]) {
        Replace(object, object.At<void*>(object.base + use.r_offset), function - kFunctions.begin(),
                owner);
      }
    }
  }
}

bool IsOurs(const Object& object) {
  const std::string_view name = object.path.substr(object.path.rfind('/') + 1);
  return std::ranges::any_of(std::array{"librt2", "libge_compiler", "_bridge.", "_rt2.",
                                        "libstdc++", "pyexpat.", "libexpat"},
                             [&](const char* start) { return name.starts_with(start); });
}

}  // namespace

bool WatchNativeCalls() {
  if (tracker::CurrentActor() == Actor::kCompiler) return false;
  static std::mutex mutex;
  static std::set<const void*> seen;
  const std::scoped_lock lock(mutex);
  std::vector<Object> objects;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* found) {
        if (!seen.contains(info->dlpi_phdr)) {
          static_cast<std::vector<Object>*>(found)->push_back(
              {info->dlpi_name, info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}});
        }
        return 0;
      },
      &objects);
  // What was there before Python, such as the allocator, is no plug-in's, and may be calling us.
  const bool is_first = seen.empty();
  for (const Object& object : objects) {
    seen.insert(object.segments.data());
    if (IsOurs(object)) {
      Watch(object, Owner::kOurs);
    } else if (object.Holds(dlsym(RTLD_DEFAULT, "Py_IsInitialized"), PT_LOAD)) {
      Watch(object, Owner::kPython);
    } else if (!is_first || object.path.find(".cpython-") != std::string_view::npos) {
      Watch(object, Owner::kForeign);
    }
  }
  return !objects.empty();
}

}  // namespace ge
