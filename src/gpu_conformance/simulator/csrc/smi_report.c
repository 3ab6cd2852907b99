/* nvidia-smi's fixed reports: the table, the list and the XML. */
#include "smi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LEFT = 41, MIDDLE = 24, RIGHT = 22, WIDTH = LEFT + MIDDLE + RIGHT + 2, NAME_WIDTH = 27 };

static const char *now(void) {
    static char text[32];
    time_t seconds = time(NULL);
    strftime(text, sizeof text, "%a %b %e %H:%M:%S %Y", localtime(&seconds));
    return text;
}

static void rule(char edge, char fill, char joint) {
    putchar(edge);
    for (int i = 0; i < WIDTH; i++)
        putchar(i == LEFT || i == LEFT + 1 + MIDDLE ? joint : fill);
    printf("%c\n", edge);
}

static void wide_row(const char *text) { printf("| %-*s |\n", WIDTH - 2, text); }

static void row(const char *left, const char *middle, const char *right) {
    printf("| %-*s | %*s | %*s |\n", LEFT - 2, left, MIDDLE - 2, middle, RIGHT - 2, right);
}

static void print_banner(const struct snapshot *snapshot) {
    char text[256];
    const char *driver = snapshot->driver_version;
    snprintf(text, sizeof text,
             atoi(driver) >= 610 ? "NVIDIA-SMI %-22s KMD Version: %-13s CUDA UMD Version: %s"
                                 : "NVIDIA-SMI %-22s Driver Version: %-14s CUDA Version: %s",
             driver, driver, snapshot->cuda_version);
    wide_row(text);
}

/* A long name loses its middle, not its last word: that is the mark of simulation. */
static void fit_name(char out[static NAME_WIDTH + 1], const char *name) {
    const char *last = strrchr(name, ' ');
    int head = NAME_WIDTH - 3 - (last ? (int)strlen(last) : 0);
    if (strlen(name) > NAME_WIDTH && last && head > 0)
        snprintf(out, NAME_WIDTH + 1, "%.*s...%s", head, name, last);
    else
        snprintf(out, NAME_WIDTH + 1, "%s", name);
}

static void print_rows(const struct card *card) {
    char name[NAME_WIDTH + 1], left[64], middle[64];
    fit_name(name, card->name);
    snprintf(left, sizeof left, "%3u  %-*s    Off", card->index, NAME_WIDTH, name);
    snprintf(middle, sizeof middle, "%s Off", card->pci.bus_id);
    row(left, middle, "N/A");
    snprintf(middle, sizeof middle, "%lluMiB / %6lluMiB", card->used_mib, card->total_mib);
    row("N/A   N/A   N/A             N/A /  N/A", middle, "0%      Default");
    row("", "", "N/A");
}

void print_table(const struct snapshot *snapshot) {
    puts(now());
    rule('+', '-', '-');
    print_banner(snapshot);
    rule('+', '-', '+');
    row("GPU  Name                 Persistence-M", "Bus-Id          Disp.A",
        "Volatile Uncorr. ECC");
    row("Fan  Temp   Perf          Pwr:Usage/Cap", "Memory-Usage", "GPU-Util  Compute M.");
    row("", "", "MIG M.");
    rule('|', '=', '+');
    for (unsigned i = 0; i < snapshot->count; i++) {
        print_rows(&snapshot->cards[i]);
        rule('+', '-', '+');
    }
    putchar('\n');
    rule('+', '-', '-');
    wide_row("Processes:");
    printf("|%5s%5s%5s%17s%7s   %-36s%s |\n", "GPU", "GI", "CI", "PID", "Type", "Process name",
           "GPU Memory");
    printf("|%10s%5s%63s%-11s|\n", "ID", "ID", "", "Usage");
    rule('|', '=', '=');
    wide_row(" No running processes found");
    rule('+', '-', '-');
}

void print_list(const struct snapshot *snapshot) {
    for (unsigned i = 0; i < snapshot->count; i++) {
        const struct card *card = &snapshot->cards[i];
        printf("GPU %u: %s (UUID: %s)\n", card->index, card->name, card->uuid);
    }
}

#define ELEMENT(indent, tag, format, value) printf(indent "<" tag ">" format "</" tag ">\n", value)

static void print_gpu_element(const struct card *card) {
    printf("\t<gpu id=\"%s\">\n", card->pci.bus_id);
    ELEMENT("\t\t", "product_name", "%s", card->name);
    puts("\t\t<mig_mode>");
    ELEMENT("\t\t\t", "current_mig", "%s", "N/A");
    ELEMENT("\t\t\t", "pending_mig", "%s", "N/A");
    puts("\t\t</mig_mode>");
    ELEMENT("\t\t", "mig_devices", "%s", "None");
    ELEMENT("\t\t", "uuid", "%s", card->uuid);
    ELEMENT("\t\t", "minor_number", "%u", card->minor);
    puts("\t\t<gpu_virtualization_mode>");
    ELEMENT("\t\t\t", "virtualization_mode", "%s", "None");
    puts("\t\t</gpu_virtualization_mode>\n\t\t<pci>");
    ELEMENT("\t\t\t", "pci_bus", "%02X", card->pci.bus);
    ELEMENT("\t\t\t", "pci_device", "%02X", card->pci.device);
    ELEMENT("\t\t\t", "pci_domain", "%04X", card->pci.domain);
    ELEMENT("\t\t\t", "pci_bus_id", "%s", card->pci.bus_id);
    puts("\t\t</pci>\n\t\t<fb_memory_usage>");
    ELEMENT("\t\t\t", "total", "%llu MiB", card->total_mib);
    ELEMENT("\t\t\t", "reserved", "%d MiB", 0);
    ELEMENT("\t\t\t", "used", "%llu MiB", card->used_mib);
    ELEMENT("\t\t\t", "free", "%llu MiB", card->free_mib);
    puts("\t\t</fb_memory_usage>");
    ELEMENT("\t\t", "compute_mode", "%s", "Default");
    puts("\t\t<utilization>");
    ELEMENT("\t\t\t", "gpu_util", "%d %%", 0);
    ELEMENT("\t\t\t", "memory_util", "%d %%", 0);
    puts("\t\t</utilization>\n\t\t<processes>\n\t\t</processes>\n\t</gpu>\n");
}

void print_xml(const struct snapshot *snapshot) {
    puts("<?xml version=\"1.0\" ?>\n"
         "<!DOCTYPE nvidia_smi_log SYSTEM \"nvsmi_device_v13.dtd\">\n"
         "<nvidia_smi_log>");
    ELEMENT("\t", "timestamp", "%s", now());
    ELEMENT("\t", "driver_version", "%s", snapshot->driver_version);
    ELEMENT("\t", "cuda_version", "%s", snapshot->cuda_version);
    ELEMENT("\t", "attached_gpus", "%u", snapshot->attached);
    for (unsigned i = 0; i < snapshot->count; i++)
        print_gpu_element(&snapshot->cards[i]);
    puts("</nvidia_smi_log>");
}
