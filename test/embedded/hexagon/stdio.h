#define stdout 1

int fputs(const char *chars, int descriptor);
int puts(const char *chars);
