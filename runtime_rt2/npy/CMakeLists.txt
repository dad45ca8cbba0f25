# NumPy's files, for omrun and for the compiler. They are no part of librt2.
add_library(rt2_npy OBJECT npy.cc zip.cc)
