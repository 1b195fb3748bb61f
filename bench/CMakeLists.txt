add_executable(stretch-record stretch_record.cpp)
target_link_libraries(stretch-record PRIVATE gputare_node gputare_warnings)
set_target_properties(stretch-record PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
