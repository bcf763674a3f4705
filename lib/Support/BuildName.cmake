# cmake -DROOT=... -DVERSION=... -DSOURCES=LIST_FILE -DOUTPUT=FILE -P BuildName.cmake
file(STRINGS ${SOURCES} sources)
foreach(source ${sources})
  file(SHA256 ${ROOT}/${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
string(SUBSTRING ${digest} 0 12 digest)
file(WRITE ${OUTPUT} "#include \"moe/Support/BuildName.h\"
const char *moe::getBuildName() { return \"moec ${VERSION} (${digest})\"; }\n")
