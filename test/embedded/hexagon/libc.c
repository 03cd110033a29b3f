/* All that an integer net needs of a C library and of compiler-rt, which Debian lacks for Hexagon.
 */
#include <stdio.h>
#include <string.h>

enum { WRITE = 64, EXIT = 93 };

static int system_call(int number, int a, int b, int c)
{
    register int r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c;
    register int r6 __asm__("r6") = number;
    __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r6) : "memory");
    return r0;
}

int main(void);

void _start(void)
{
    system_call(EXIT, main(), 0, 0);
}

int fputs(const char *chars, int descriptor)
{
    int length = 0;
    while (chars[length])
        length++;
    return system_call(WRITE, descriptor, (int)chars, length);
}

int puts(const char *chars)
{
    return fputs(chars, stdout) | fputs("\n", stdout);
}

void *memcpy(void *to, const void *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memmove(void *to, const void *from, size_t count)
{
    if (to < from)
        return memcpy(to, from, count);
    while (count--)
        ((char *)to)[count] = ((const char *)from)[count];
    return to;
}

void *memset(void *to, int value, size_t count)
{
    while (count--)
        ((char *)to)[count] = (char)value;
    return to;
}

int strcmp(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return *a - *b;
}

void __hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(void *to, const void *from, size_t count)
{
    memcpy(to, from, count);
}

unsigned __hexagon_udivsi3(unsigned a, unsigned b)
{
    unsigned quotient = 0;
    for (int bit = __builtin_clz(b) - __builtin_clz(a | 1); bit >= 0; bit--) {
        unsigned fits = a >= b << bit;
        a -= fits ? b << bit : 0;
        quotient |= fits << bit;
    }
    return quotient;
}

unsigned __hexagon_umodsi3(unsigned a, unsigned b)
{
    return a - __hexagon_udivsi3(a, b) * b;
}

int __hexagon_divsi3(int a, int b)
{
    int quotient = (int)__hexagon_udivsi3(__builtin_abs(a), __builtin_abs(b));
    return (a ^ b) < 0 ? -quotient : quotient;
}

int __hexagon_modsi3(int a, int b)
{
    return a - __hexagon_divsi3(a, b) * b;
}
