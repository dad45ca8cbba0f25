/* Device libraries that were built for other runtimes. Calling into one ends the process. */
#include <stdlib.h>

#if defined(UNVERSIONED) /* As release 0.1.0 made them. */
void* rt2_open_device(void) { abort(); }
#elif defined(OTHERVERSION)
const struct {
  const char* interface;
  void (*open)(void);
} rt2_device_library = {"9.9.9+000000000000", abort};
#else
void rt2_function_of_another_release(void);
void rt2_open_device(void) { rt2_function_of_another_release(); }
#endif
