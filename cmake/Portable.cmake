# A toolchain file for what scripts/install-toolchain installs. The programs and
# libraries that it builds need glibc 2.28, and nothing of that folder.

set(MOE_TOOLCHAIN $ENV{MOE_TOOLCHAIN} CACHE PATH "The folder of the toolchain")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES MOE_TOOLCHAIN)
if(NOT EXISTS ${MOE_TOOLCHAIN}/bin/clang++-22)
  message(FATAL_ERROR "Run scripts/install-toolchain, and set MOE_TOOLCHAIN to its folder")
endif()

set(CMAKE_C_COMPILER ${MOE_TOOLCHAIN}/bin/clang-22)
set(CMAKE_CXX_COMPILER ${MOE_TOOLCHAIN}/bin/clang++-22)
set(CMAKE_SYSROOT ${MOE_TOOLCHAIN}/x86_64-conda-linux-gnu/sysroot)
list(PREPEND CMAKE_PREFIX_PATH ${MOE_TOOLCHAIN})
set(CMAKE_SYSTEM_IGNORE_PREFIX_PATH / /usr /usr/local)
set(ZLIB_USE_STATIC_LIBS ON)

# conda's configuration would write its folder into every file.
set(CMAKE_C_FLAGS_INIT --no-default-config)
set(CMAKE_CXX_FLAGS_INIT --no-default-config)
# A plug-in gets its host's libstdc++ and libgcc, which may be older than these.
# Only the unwinder is shared, as a process must have just one.
set(flags -fuse-ld=lld -static-libstdc++ --rtlib=compiler-rt --unwindlib=libgcc
  -pthread -Wl,--exclude-libs,libstdc++.a:libz.a -Qunused-arguments)
foreach(kind EXE MODULE SHARED)
  list(JOIN flags " " CMAKE_${kind}_LINKER_FLAGS_INIT)
endforeach()
