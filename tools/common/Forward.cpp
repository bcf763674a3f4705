// A tool whose `main` is in libmoec-compiler, under the name MOE_MAIN.

int MOE_MAIN(int argc, char **argv);

int main(int argc, char **argv) { return MOE_MAIN(argc, argv); }
