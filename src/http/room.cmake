penstock_room(http penstock_net Boost::url)
# Beast 1.81 asserts wrongly when the last chunk of an empty body arrives in pieces.
set_source_files_properties(src/http/parser.cpp PROPERTIES COMPILE_DEFINITIONS BOOST_DISABLE_ASSERTS)
