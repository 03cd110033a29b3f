/* A qemu plugin that prints how many instructions ran; on Hexagon, a packet counts as one. Debian
 * has no header for plugins, so the four calls are declared here. */
#include <stdint.h>
#include <stdio.h>

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*call)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*call)(unsigned, void *), int flags,
                                          void *user);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*call)(uint64_t, void *), void *user);
size_t qemu_plugin_tb_n_insns(const void *block);

int qemu_plugin_version = 1;
static unsigned long long total;

static void executed(unsigned core, void *count)
{
    total += (uintptr_t)count;
}

static void translated(uint64_t id, void *block)
{
    qemu_plugin_register_vcpu_tb_exec_cb(block, executed, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void finished(uint64_t id, void *user)
{
    fprintf(stderr, "instructions %llu\n", total);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_atexit_cb(id, finished, NULL);
    return 0;
}
