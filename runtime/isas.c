/* The instruction sets of this build. A port adds its own here. */
#include "runtime/dsp.h"
#include "runtime/objects.h"

extern rt_choose_fn *const rt_choosers_reference[RT_KERNELS];

#ifdef RT_HAVE_AVX2
extern rt_choose_fn *const rt_choosers_avx512[RT_KERNELS];
extern rt_choose_fn *const rt_choosers_avx2[RT_KERNELS];

static int has_avx2(void)
{
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi2");
}

static int has_avx512(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512vnni") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512dq");
}
#endif

#if defined(RT_HAVE_CORTEX_M) || defined(RT_HAVE_HVX)
static int is_compiled_for(void)
{
    return 1;
}
#endif

#ifdef RT_HAVE_NEON
#include <sys/auxv.h>

extern rt_choose_fn *const rt_choosers_neon[RT_KERNELS];

static int has_neon(void)
{
    return (getauxval(AT_HWCAP) & (sizeof(void *) == 8 ? 1U << 1 : 1U << 12)) != 0;
}
#endif

#ifdef RT_HAVE_DOTPROD
extern rt_choose_fn *const rt_choosers_dotprod[RT_KERNELS];

static int has_dotprod(void)
{
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
}
#endif

const rt_isa rt_isas[] = {
#ifdef RT_HAVE_CORTEX_M
    {"cortex-m", is_compiled_for, rt_choosers_cortex_m},
#endif
#ifdef RT_HAVE_HVX
    {"hvx", is_compiled_for, rt_choosers_hvx},
#endif
#ifdef RT_HAVE_DOTPROD
    {"dotprod", has_dotprod, rt_choosers_dotprod},
#endif
#ifdef RT_HAVE_NEON
    {"neon", has_neon, rt_choosers_neon},
#endif
#ifdef RT_HAVE_AVX2
    {"avx512", has_avx512, rt_choosers_avx512},
    {"avx2", has_avx2, rt_choosers_avx2},
#endif
    {"reference", NULL, rt_choosers_reference}};
