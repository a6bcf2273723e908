# Installs the headers, and what find_package(depstat) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(STRINGS python/depstat/_runtime/version.py version REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
set(package_folder ${CMAKE_INSTALL_DATADIR}/cmake/depstat)

configure_file(cmake/depstatConfig.cmake.in depstatConfig.cmake @ONLY)
write_basic_package_version_file(depstatConfigVersion.cmake
  VERSION ${version} COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

install(DIRECTORY cpp/include/depstat TYPE INCLUDE)
install(TARGETS depstat EXPORT depstatTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT depstatTargets NAMESPACE depstat:: DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/depstatConfig.cmake ${PROJECT_BINARY_DIR}/depstatConfigVersion.cmake
  DESTINATION ${package_folder})
