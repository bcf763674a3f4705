# cmake -DROOT=... -DSOURCES=LIST_FILE -DOUTPUT=HEADER -P SourceDigest.cmake
file(STRINGS ${SOURCES} sources)
foreach(source ${sources})
  file(SHA256 ${ROOT}/${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
file(WRITE ${OUTPUT} "#define MOE_SOURCE_DIGEST \"${digest}\"\n")
