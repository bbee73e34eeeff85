/* SIMSTAT_CLONES compiles a function once per instruction set; the loader picks
   the widest that the processor has. It needs GNU indirect functions, so every
   other platform gets the one portable version. */
#ifndef SIMSTAT_CLONES_H
#define SIMSTAT_CLONES_H
#include <stdlib.h>
#if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12
#define SIMSTAT_CLONES __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define SIMSTAT_CLONES
#endif
#endif
