# pip brings Eigen as the build requirement cmeel-eigen, which puts it under this suffix of
# site-packages. Outside pip, any Eigen 3.4 that CMake can find will do.
find_package(Eigen3 REQUIRED NO_MODULE PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
