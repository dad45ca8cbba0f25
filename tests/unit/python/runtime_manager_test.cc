// Python starts once in a process, so each case runs in a child of its own, and reports on stderr.
#include "compiler/python/runtime_manager.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "compiler/python/bridge_loader.h"
#include "compiler/python/installation.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using Manager = GePythonRuntimeManager;

void Say(const std::string& text) { std::fprintf(stderr, "%s;", text.c_str()); }
void SayWhether(bool fact) { Say(fact ? "yes" : "no"); }

void Execute(const std::string& source) {
  reinterpret_cast<int (*)(const char*)>(dlsym(RTLD_DEFAULT, "PyRun_SimpleString"))(source.c_str());
}

void ExecuteWithGil(const std::string& source) {
  const int gil = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "PyGILState_Ensure"))();
  Execute(source);
  reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "PyGILState_Release"))(gil);
}

constexpr const char* kSayGoodbye = "import atexit, os; atexit.register(os.write, 2, b'goodbye;')";

void ExpectInChild(void (*scenario)(), const std::string& said) {
  const auto run = [scenario] {
    setenv("ATC_PYTHON", OMKIT_PYTHON_PROGRAM, 1);
    scenario();
    Say("end");
    std::exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "^" + said + "$");
}

TEST(RuntimeManager, StartsOnceHoweverOftenItIsAsked) {
  ExpectInChild(
      [] {
        SayWhether(Manager::InterpreterIsRunning());
        Manager::EnsureReady();
        ExecuteWithGil("import os; os.mark = b'kept;'");
        Manager::EnsureReady();
        ExecuteWithGil("os.write(2, os.mark)");
        SayWhether(Manager::InterpreterIsRunning() && Manager::InterpreterIsPristine());
        SayWhether(Manager::Python().Executable() == OMKIT_PYTHON_PROGRAM);
      },
      "no;kept;yes;yes;end;");
}

TEST(RuntimeManager, ServesThreadsThatAllComeFirst) {
  ExpectInChild(
      [] {
        std::vector<std::jthread> threads;
        for (int i = 0; i < 8; ++i) {
          threads.emplace_back(
              [] { SayWhether(Manager::Python().ProgramHas(Plugin::Kind::kOps)); });
        }
        threads.clear();
        ExecuteWithGil(std::string("import threading; ") + kSayGoodbye);
      },
      "(no;){8}end;goodbye;");
}

TEST(RuntimeManager, ShutsDownWhenTheProcessExits) {
  ExpectInChild(
      [] {
        Manager::EnsureReady();
        ExecuteWithGil(kSayGoodbye);
      },
      "end;goodbye;");
}

TEST(RuntimeManager, ShutsDownOnceAndDoesNotStartAgain) {
  ExpectInChild(
      [] {
        Manager::ShutdownProcess();
        Manager::EnsureReady();
        ExecuteWithGil(kSayGoodbye);
        Manager::ShutdownProcess();
        Manager::ShutdownProcess();
        SayWhether(Manager::InterpreterIsRunning());
        try {
          Manager::EnsureReady();
        } catch (const rt2::Error& error) {
          Say(error.what());
        }
      },
      "goodbye;no;Python has been shut down[^;]*;[^;]*;end;");
}

TEST(RuntimeManager, AttachesToTheProgramsInterpreterAndLeavesItRunning) {
  ExpectInChild(
      [] {
        const PythonBuild python = AskPython(FindPython());
        LoadLibpython(python);
        setenv("PYTHONEXECUTABLE", python.executable.c_str(), 1);
        reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "Py_Initialize"))();
        setenv("ATC_PYTHON", "/not/looked/at", 1);
        SayWhether(Manager::Python().ProgramHas(Plugin::Kind::kOps));
        SayWhether(Manager::InterpreterIsPristine());
        Manager::ShutdownProcess();
        Execute("import os; os.write(2, b'alive;')");
      },
      "no;no;alive;end;");
}

TEST(RuntimeManager, TriesAgainAfterFindingNoPython) {
  ExpectInChild(
      [] {
        setenv("ATC_PYTHON", "/no/such/python", 1);
        try {
          Manager::EnsureReady();
        } catch (const rt2::Error& error) {
          SayWhether(error.code() == rt2::Code::kNoPython);
        }
        setenv("ATC_PYTHON", OMKIT_PYTHON_PROGRAM, 1);
        Manager::EnsureReady();
      },
      "yes;end;");
}

TEST(RuntimeManager, TurnsAnExceptionIntoAnError) {
  ExpectInChild(
      [] {
        try {
          Manager::EnsureReady();
          ExecuteWithGil("import ge._host, sys; ge._host.load = sys.exit");
          Manager::Python().Load("now");
        } catch (const rt2::Error& error) {
          Say(error.what());
        }
      },
      "SystemExit: now;end;");
}

TEST(RuntimeManager, LeavesCtrlCToTheProgram) {
  ExpectInChild(
      [] {
        std::signal(SIGINT, SIG_DFL);
        Manager::EnsureReady();
        ExecuteWithGil("import signal");
        SayWhether(std::signal(SIGINT, SIG_DFL) == SIG_DFL);
      },
      "yes;end;");
}

TEST(Installation, IsIdentifiedWithoutStartingIt) {
  ExpectInChild(
      [] {
        const PythonIdentity python = IdentifyPython();
        SayWhether(python.version == AskPython(python.executable).version);
        SayWhether(python.site_folders.empty());
        SayWhether(dlsym(RTLD_DEFAULT, "Py_IsInitialized") != nullptr);
      },
      "yes;no;no;end;");
}

}  // namespace
}  // namespace ge
