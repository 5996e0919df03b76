# What `cpack` makes: one .deb with everything that is installed.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The Troupe project" CACHE STRING "The maintainer of the .deb")
set(CPACK_PACKAGE_DESCRIPTION
  "Troupe runs ONNX, TFLite, circle and GGUF models, and C++ stages, as one graph
inside a service. This package holds the library, its headers, the troupe
command and an implementation of NNAPI.")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

# dpkg-shlibdeps finds what running needs. These are for compiling and linking.
set(depends libabsl-dev)
if(NOT BUILD_SHARED_LIBS)
  list(APPEND depends libhwy-dev libtbb-dev)
  if(TROUPE_WITH_ONNX)
    list(APPEND depends libonnx-dev libprotobuf-dev)
  endif()
  if(TROUPE_WITH_NNPACKAGE)
    list(APPEND depends libzip-dev pkg-config)
  endif()
  if(TROUPE_WITH_UNICODE)
    list(APPEND depends libre2-dev libutf8proc-dev pkg-config)
  endif()
  if(TROUPE_WITH_TOKENIZER)
    list(APPEND depends libpcre2-dev libutf8proc-dev pkg-config)
  endif()
  list(REMOVE_DUPLICATES depends)
endif()
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)

# A package that links the shared library depends on exactly this release.
if(BUILD_SHARED_LIBS)
  set(control ${PROJECT_BINARY_DIR}/debian)
  file(WRITE ${control}/shlibs "libtroupe ${PROJECT_VERSION} troupe (= ${PROJECT_VERSION})\n")
  file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
endif()

include(CPack)
