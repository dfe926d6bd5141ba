cmake_minimum_required(VERSION 3.18)
project(user ${LANGUAGE})

find_package(plait 0.1 REQUIRED)

add_executable(shared ${SOURCE})
target_link_libraries(shared PRIVATE plait::plait)

add_executable(static ${SOURCE})
target_link_libraries(static PRIVATE plait::static)
