#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/file.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include "cache/base/system.h"
#include "cache/bundle.h"
#include "cache/cache.h"
#include "cache/entry/packing.h"
#include "runtime_rt2/base/file.h"

namespace cache {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string Noise(size_t size, unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

Item Blob(size_t size, unsigned seed) {
  return {{ItemKind::kBlob, Hasher().Add(seed).Finish()}, Noise(size, seed)};
}

class CacheTest : public testing::Test {
 protected:
  CacheTest() {
    std::string pattern = testing::TempDir() + "cache_test_XXXXXX";
    root_ = mkdtemp(pattern.data());
    options_.folder = root_ / "store";
  }
  ~CacheTest() override { fs::remove_all(root_); }

  LocalStore Store() const { return {options_.folder, options_.max_bytes, true}; }
  std::string StoreFile() const { return options_.folder + "/entries.mdb"; }
  Cache Open() {
    return {options_, [this](const std::string& text) { warnings_.push_back(text); }};
  }

  void Save(const std::string& payload, Manifest manifest = {}, bool holds_weights = false) {
    Cache cache = Open();
    cache.Store(key_, {std::move(manifest), {{Digest(), {.payload = payload}}}, holds_weights});
    cache.Flush({});
  }
  // The payload, or else why there is none.
  std::string Load() {
    const Lookup lookup = Open().Find(key_, Digest());
    return lookup.manifest != nullptr ? lookup.answer.payload : "miss: " + lookup.why_not;
  }

  fs::path root_;
  Options options_;
  Digest key_ = Sha256("key");
  std::vector<std::string> warnings_;
};

TEST_F(CacheTest, ValuesOfAnySizeComeBackAndCanShrink) {
  for (const size_t size : {800'001, 512 << 10, 4096 - 32, 2000, 0}) {
    const Item item = Blob(size, 1);
    Store().Put({item});
    EXPECT_EQ(Store().Get(item.name), item.bytes) << size;
    EXPECT_LT(Store().Sizes().at(item.name), size + 100);
  }
}

// Each version needs a longer run of free pages than the last one left.
TEST_F(CacheTest, AValueThatKeepsGrowingReusesItsPages) {
  Item item = Blob(0, 0);
  for (unsigned seed = 1; seed <= 64; ++seed) {
    item.bytes += Noise(10'000, seed);
    Store().Put({item, Blob(3000, seed)});
  }
  EXPECT_LT(Store().bytes_on_disk(), 10 * item.bytes.size());
}

TEST_F(CacheTest, RefreshReplacesOnlyTheEntriesThatHoldHere) {
  options_.remote_url = "file://" + (root_ / "remote").string();
  Save("of another machine", {{Dependency::Kind::kEnvironment, "", "absent here"}});
  Save("stale");
  options_.mode = Mode::kRefresh;
  Save("first");
  Save("second");

  const auto payloads = [](const Record& record) {
    std::vector<std::string> found;
    for (const SealedEntry& entry : record) found.push_back(entry.Open().answers[Digest()].payload);
    return found;
  };
  EXPECT_THAT(payloads(DecodeRecord(key_, Store().Get({ItemKind::kRecord, key_}).value())),
              ElementsAre("second", "of another machine"));
  EXPECT_THAT(
      payloads(RemoteStore(options_.remote_url, false, nullptr).GetRecords({&key_, 1}).at(0)),
      ElementsAre("second", "of another machine"));
}

TEST_F(CacheTest, EvictsWhatWasUsedLongestAgo) {
  options_.max_bytes = 1 << 20;
  const Item favourite = Blob(100'000, 0);
  Store().Put({favourite});
  for (unsigned seed = 1; seed <= 20; ++seed) {
    const Item item = Blob(100'000, seed);
    Store().Put({item});
    Store().OpenUsage().Note({&favourite.name, 1}, {});
    EXPECT_LE(Store().bytes_on_disk(), options_.max_bytes);
    EXPECT_EQ(Store().Get(item.name), item.bytes);
  }
  EXPECT_EQ(Store().Get(favourite.name), favourite.bytes);
  EXPECT_FALSE(Store().Get(Blob(0, 1).name));
}

TEST_F(CacheTest, FlippedBytesNeverGiveAWrongValueAndTheStoreRecovers) {
  std::vector<Item> items;
  for (unsigned seed = 0; seed < 150; ++seed)
    items.push_back(Blob(seed % 30 == 0 ? 9000 : 40, seed));
  Store().Put({items.begin(), items.begin() + 100});
  Store().Put({items.begin() + 100, items.end()});
  const std::string intact(rt2::MappedFile(StoreFile()).text());
  const Item fresh = Blob(5000, 1000);
  std::mt19937 random(items.size());
  int damaged = 0;
  for (int trial = 0; trial < 100; ++trial) {
    std::string bytes = intact;
    for (int flip = 0; flip < 1 + trial % 4; ++flip) {
      // Mostly in a page's header and its list of nodes, which LMDB follows blindly.
      const size_t within = random() % (trial % 3 == 0 ? 4096 : 32);
      bytes[random() % (bytes.size() / 4096) * 4096 + within] ^= static_cast<char>(random() | 1);
    }
    std::ofstream(StoreFile()) << bytes;
    try {
      if (trial % 2 == 0) Store().Put({fresh});
      for (size_t i = trial % 5; i < items.size(); i += 5) {
        EXPECT_EQ(Store().Get(items[i].name).value_or(items[i].bytes), items[i].bytes);
      }
      if (trial % 4 == 1) Store().Sizes();
      Store().Put({fresh});
    } catch (const Damaged&) {
      ++damaged;
      Store().Put({fresh});
    }
    EXPECT_EQ(Store().Get(fresh.name), fresh.bytes);
  }
  EXPECT_GT(damaged, 10);
}

// No flaw in a header may look like a shortage for ever, nor may one that only a write meets.
TEST_F(CacheTest, AnyFlawInTheHeadersIsOvercome) {
  const Item old = Blob(5000, 1);
  const Item fresh = Blob(5000, 2);
  for (int i = 0; i < 3; ++i) Store().Put({old});
  const std::string intact(rt2::MappedFile(StoreFile()).text());
  for (size_t at = 16; at < 4096 + 152; at = at == 151 ? 4096 + 16 : at + 1) {
    std::string bytes = intact;
    bytes[at] ^= 0x14;
    std::ofstream(StoreFile()) << bytes;
    try {
      Store().Put({fresh});
    } catch (const Damaged&) {
      Store().Put({fresh});
    }
    EXPECT_EQ(Store().Get(fresh.name), fresh.bytes) << at;
  }
}

TEST_F(CacheTest, EvictionCopiesInSeveralTransactions) {
  options_.max_bytes = 30 << 20;
  Item item = Blob(3 << 20, 0);
  for (unsigned seed = 0; seed < 10; ++seed) {
    item.name.digest = Hasher().Add(seed).Finish();
    Store().Put({item});
  }
  const std::map<Name, uint64_t> kept = Store().Sizes();
  EXPECT_EQ(kept.size(), 6);
  for (const auto& [name, bytes] : kept) EXPECT_TRUE(Store().Get(name) == item.bytes);
}

TEST_F(CacheTest, TheNextWriteRemovesTheCopyThatAKilledEvictionLeft) {
  Save("first");
  fs::copy_file(StoreFile(), StoreFile() + ".next");
  Save("second");
  EXPECT_FALSE(fs::exists(StoreFile() + ".next"));
}

TEST_F(CacheTest, AStoreThatWasCutShortCostsOneWarning) {
  for (const size_t size : {100, 4096, 8192, 9000}) {
    Save("answer");
    fs::resize_file(StoreFile(), size);
    warnings_.clear();
    EXPECT_EQ(Load(), "miss: ");
    Save("answer");
    EXPECT_EQ(Load(), "answer");
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr("is damaged")));
  }
}

TEST_F(CacheTest, AHolderOfTheLockThatNeverLetsGoCostsAMiss) {
  Save("answer");
  const Descriptor holder(options_.folder, O_RDONLY);
  ASSERT_TRUE(holder.Lock(LOCK_EX, 0));
  EXPECT_EQ(Load(), "miss: ");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("locked")));
}

TEST_F(CacheTest, KeepsAnEntryForEachStateOfWhatWasRead) {
  const std::string path = root_ / "input";
  for (const std::string text : {"one", "two"}) {
    Dependency read{Dependency::Kind::kContent, "", path};
    read.seen = read.Fingerprint(Sha256(text).Hex());
    Save("made from " + text, {read});
  }
  for (const std::string text : {"one", "two"}) {
    std::ofstream(path) << text;
    EXPECT_EQ(Load(), "made from " + text);
  }
  fs::remove(path);
  EXPECT_THAT(Load(), HasSubstr("input' is gone"));
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(CacheTest, PackingLeavesOutTheVariablesThatWereRead) {
  const std::string secret = "hunter2-hunter2";
  setenv("CACHE_TEST_SECRET", secret.c_str(), 1);
  // Noise does not compress, so what is left of the text could be found in the packed bytes.
  const std::string text = secret + Noise(500, 1) + secret + secret + Noise(500, 2);
  EXPECT_THAT(Pack(text, {}), HasSubstr("hunter2"));
  const std::string packed =
      Pack(text, {{Dependency::Kind::kEnvironment, "", "CACHE_TEST_SECRET"}});
  EXPECT_THAT(packed, testing::Not(HasSubstr("hunter2")));
  EXPECT_EQ(Unpack(packed), text);
  unsetenv("CACHE_TEST_SECRET");
  EXPECT_THROW(Unpack(packed), rt2::Error);
}

TEST_F(CacheTest, AnAlteredEntryWithAFreshDigestFailsItsSignature) {
  GenerateKeyPair(root_ / "a.key", root_ / "a.pub");
  std::vector<Item> blobs;
  const SealedEntry honest(key_, {.answers = {{Digest(), {.payload = "honest"}}}},
                           Keyring(root_ / "a.key", {}), blobs);
  const SealedEntry other(key_, {.answers = {{Digest(), {.payload = "altered"}}}}, {}, blobs);
  const auto put = [&](const SealedEntry& entry) {
    const Item item{{ItemKind::kRecord, key_}, EncodeRecord({entry})};
    Store().Put({item});
  };
  put(SealedEntry(key_, other.bytes(), other.digest(), honest.signature()));
  EXPECT_EQ(Load(), "altered");
  options_.trust_key_files = {root_ / "a.pub"};
  EXPECT_THAT(Load(), HasSubstr("no trusted key signed"));
  put(honest);
  EXPECT_EQ(Load(), "honest");
}

TEST_F(CacheTest, ABundleCarriesLargeResultsAndAnyDamageIsRefusedOrHarmless) {
  const std::string payload = Noise(300'000, 3);
  Save(payload, {}, true);
  const std::string bundle = root_ / "bundle";
  EXPECT_EQ(ExportBundle(options_, bundle).left_out, 1);
  EXPECT_LT(fs::file_size(bundle), 500);
  options_.share_weights = true;
  EXPECT_EQ(ExportBundle(options_, bundle).entries, 1);
  const std::string intact(rt2::MappedFile(bundle).text());

  options_.folder = root_ / "elsewhere";
  for (size_t at = 0; at < intact.size(); at += at < 500 ? 7 : 60'000) {
    std::string bytes = intact;
    bytes[at] ^= 0x10;
    std::ofstream(bundle) << bytes;
    try {
      ImportBundle(options_, bundle);  // Padding, or a flaw that only drops an entry.
      EXPECT_TRUE(Load() == payload || Load().starts_with("miss"));
      Store().Clear();
    } catch (const rt2::Error&) {
      EXPECT_EQ(Store().bytes_on_disk(), 0);
    }
    std::ofstream(bundle) << intact.substr(0, at);
    EXPECT_THROW(ImportBundle(options_, bundle), rt2::Error);
  }
  std::ofstream(bundle) << intact;
  ImportBundle(options_, bundle);
  EXPECT_EQ(Load(), payload);
}

TEST(OptionsTest, ReadsSizesAndRefusesNonsense) {
  EXPECT_EQ(ParseOptions({.cache_max_size = "500M"}).max_bytes, 500 << 20);
  EXPECT_EQ(ParseOptions({.cache_max_size = "1.5GiB"}).max_bytes, 1536 << 20);
  for (const std::string size : {"big", "-1G", "10", "nan", "5X"}) {
    EXPECT_THROW(ParseOptions({.cache_max_size = size}), rt2::Error) << size;
  }
  EXPECT_EQ(WithoutCredentials("https://me:p@s/s@host/a?token=1"), "https://host/a");
  EXPECT_EQ(WithoutCredentials("https://host/a?token=se@cret"), "https://...");
}

}  // namespace
}  // namespace cache
