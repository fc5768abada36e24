// Makes a process on x86-64 Linux see a processor without AVX-512, so that every peer picks its AVX2
// kernels, whether or not it has a switch for that. Linux turns each CPUID into a signal, which is answered here.
//
//     cc -O2 -shared -fPIC benches/hide_avx512.c -o target/hide_avx512.so
//     LAYERWISE_SIMD=avx2 LD_PRELOAD=$PWD/target/hide_avx512.so python benches/peers.py
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_code != SI_KERNEL || *(unsigned short *)registers[REG_RIP] != 0xa20f) {
        signal(number, SIG_DFL); // A real fault, which now repeats.
        return;
    }
    unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(0);
    // Every AVX-512 bit of leaf 7, with AMX and the later extensions.
    if (leaf == 7 && subleaf == 0) b &= ~0xdc230000, c &= ~0x00005842, d &= ~0x03c0010c;
    if (leaf == 7 && subleaf == 1) a = d = 0;
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    if (allow_cpuid(0)) perror("this machine cannot trap CPUID"), exit(1);
}
