/* A CUDA driver whose GPUs are host memory.
 *
 * FAKE_TENSORRT_GPUS lists the GPUs as NAME,MAJOR.MINOR,GIB;... and CUDA_VISIBLE_DEVICES picks among them. As with the real
 * driver, a copy outside an allocation is an error, and a fault stays with the process. FAKE_TENSORRT_DRIVER is the CUDA
 * version, as in 13000. While the file that FAKE_TENSORRT_OTHER_PROGRAM names exists, another program has all but 32 bytes.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_CONTEXT = 201,
       ILLEGAL_ADDRESS = 700 };

static struct gpu { char name[64]; int major, minor, gib, number; } gpus[16];
static struct block { char *start; size_t size; int on_host; struct block *next; } *blocks;
static int count, fault, has_context;

static int is_visible(int number) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    char uuid[64], list[1024], index[16];
    if (!visible) return 1;
    snprintf(uuid, sizeof uuid, ",GPU-00000000-0000-0000-0000-0000000000%02x,", number);
    snprintf(index, sizeof index, ",%d,", number);
    snprintf(list, sizeof list, ",%s,", visible);
    return strstr(list, uuid) || strstr(list, index);
}

int cuInit(unsigned flags) {
    const char *text = getenv("FAKE_TENSORRT_GPUS");
    count = 0;
    for (int number = 0, used; text && number < 16; number++, text += used) {
        struct gpu *gpu = &gpus[count];
        if (sscanf(text, "%63[^,],%d.%d,%d;%n", gpu->name, &gpu->major, &gpu->minor, &gpu->gib, &used) != 4) break;
        gpu->number = number;
        count += is_visible(number);
    }
    return count ? OK : NO_DEVICE;
}

int cuGetErrorName(int status, const char **name) {
    switch (status) {
    case INVALID_VALUE: *name = "CUDA_ERROR_INVALID_VALUE"; return OK;
    case OUT_OF_MEMORY: *name = "CUDA_ERROR_OUT_OF_MEMORY"; return OK;
    case NO_DEVICE: *name = "CUDA_ERROR_NO_DEVICE"; return OK;
    case INVALID_DEVICE: *name = "CUDA_ERROR_INVALID_DEVICE"; return OK;
    case INVALID_CONTEXT: *name = "CUDA_ERROR_INVALID_CONTEXT"; return OK;
    case ILLEGAL_ADDRESS: *name = "CUDA_ERROR_ILLEGAL_ADDRESS"; return OK;
    }
    return INVALID_VALUE;
}

int cuDriverGetVersion(int *version) {
    *version = getenv("FAKE_TENSORRT_DRIVER") ? atoi(getenv("FAKE_TENSORRT_DRIVER")) : 13000;
    return OK;
}

int cuDeviceGetCount(int *found) { *found = count; return OK; }
int cuDeviceGet(int *device, int index) { *device = index; return index < count ? OK : INVALID_DEVICE; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "%s", gpus[device].name); return OK; }
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, 0, 16); uuid[15] = gpus[device].number; return OK; }
int cuDeviceGetUuid_v2(char *uuid, int device) {
    cuDeviceGetUuid(uuid, device);
    uuid[0] = strstr(gpus[device].name, " MIG ") != NULL; /* Only this version tells an instance from its GPU. */
    return OK;
}
int cuDeviceTotalMem_v2(size_t *size, int device) { *size = (size_t)gpus[device].gib << 30; return OK; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? gpus[device].major : gpus[device].minor;
    return attribute == 75 || attribute == 76 ? OK : INVALID_VALUE;
}

static int state(void) { return has_context ? fault : INVALID_CONTEXT; }

int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &gpus[device]; return OK; }
int cuCtxSetCurrent(void *context) { has_context = context == &gpus[0]; return state(); }
int cuCtxGetCurrent(void **context) { *context = has_context ? &gpus[0] : NULL; return OK; }
int cuCtxSynchronize(void) { return state(); }
int cuStreamCreate(void **stream, unsigned flags) { *stream = &blocks; return state(); }

static int allocate(char **address, size_t size, int on_host) {
    if (state()) return state();
    if (!size) return INVALID_VALUE;
    const char *other_program = getenv("FAKE_TENSORRT_OTHER_PROGRAM");
    if (!on_host && size > 32 && other_program && !access(other_program, F_OK)) return OUT_OF_MEMORY;
    if (size > (size_t)gpus[0].gib << 30 || !(*address = calloc(size, 1))) return OUT_OF_MEMORY;
    struct block *block = malloc(sizeof *block);
    *block = (struct block){*address, size, on_host, blocks};
    blocks = block;
    return OK;
}

static int release(char *address, int on_host) {
    for (struct block **link = &blocks, *block; !state() && (block = *link); link = &block->next) {
        if (block->start != address || block->on_host != on_host) continue;
        *link = block->next;
        free(address);
        free(block);
        return OK;
    }
    return state() ? state() : INVALID_VALUE;
}

/* The next three are for the fake TensorRT, and are no part of CUDA. */
int fakeIsOnDevice(char *address, size_t size) {
    for (struct block *block = blocks; block; block = block->next)
        if (!block->on_host && address >= block->start && address + size <= block->start + block->size) return 1;
    return 0;
}
void fakePoison(void) { fault = ILLEGAL_ADDRESS; }
int fakeFault(void) { return fault; }

static int check(char *address, size_t size) {
    return state() ? state() : fakeIsOnDevice(address, size) ? OK : INVALID_VALUE;
}

int cuMemAlloc_v2(char **address, size_t size) { return allocate(address, size, 0); }
int cuMemAllocHost_v2(char **address, size_t size) { return allocate(address, size, 1); }
int cuMemFree_v2(char *address) { return release(address, 0); }
int cuMemFreeHost(char *address) { return release(address, 1); }

int cuMemsetD8_v2(char *address, unsigned char value, size_t size) {
    if (!check(address, size)) memset(address, value, size);
    return check(address, size);
}

int cuMemcpyHtoD_v2(char *to, char *from, size_t size) {
    if (!check(to, size)) memcpy(to, from, size);
    return check(to, size);
}

int cuMemcpyDtoH_v2(char *to, char *from, size_t size) {
    if (!check(from, size)) memcpy(to, from, size);
    return check(from, size);
}

/* The runtime calls that Polygraphy makes. The same file serves as libcudart, so that both see the same memory. */
static void attach(void) { has_context = 1; }
int cudaStreamCreate(void **stream) { attach(); return cuStreamCreate(stream, 0); }
int cudaStreamDestroy(void *stream) { return state(); }
int cudaStreamSynchronize(void *stream) { return state(); }
int cudaMalloc(char **address, size_t size) { attach(); return allocate(address, size, 0); }
int cudaFree(char *address) { return address ? release(address, 0) : OK; }

int cudaMemcpyAsync(char *to, char *from, size_t size, int kind, void *stream) {
    return !size ? state() : kind == 1 ? cuMemcpyHtoD_v2(to, from, size) : cuMemcpyDtoH_v2(to, from, size);
}
