/* nvidia-smi --query-gpu. */
#include "smi.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#define MAX_COLUMNS 256

enum source {
    FIXED, TIMESTAMP, DRIVER, COUNT, INDEX, NAME, UUID, BUS_ID, CAPABILITY, TOTAL, USED, FREE,
};

static const char NOT_AVAILABLE[] = "[N/A]";

static const struct field {
    const char *name, *alias, *unit;
    enum source source;
    const char *fixed;
} FIELDS[] = {
    {"timestamp", .source = TIMESTAMP},
    {"driver_version", .source = DRIVER},
    {"count", .source = COUNT},
    {"index", .source = INDEX},
    {"name", "gpu_name", .source = NAME},
    {"uuid", "gpu_uuid", .source = UUID},
    {"pci.bus_id", "gpu_bus_id", .source = BUS_ID},
    {"compute_cap", .source = CAPABILITY},
    {"memory.total", .unit = "MiB", .source = TOTAL},
    {"memory.used", .unit = "MiB", .source = USED},
    {"memory.free", .unit = "MiB", .source = FREE},
    {"memory.reserved", .unit = "MiB", .fixed = "0"},
    {"utilization.gpu", .unit = "%", .fixed = "0"},
    {"utilization.memory", .unit = "%", .fixed = "0"},
    {"compute_mode", .fixed = "Default"},
    {"persistence_mode", .fixed = "Disabled"},
    {"display_active", .fixed = "Disabled"},
    {"serial", "gpu_serial", .fixed = NOT_AVAILABLE},
    {"vbios_version", .fixed = NOT_AVAILABLE},
    {"pstate", .fixed = NOT_AVAILABLE},
    {"mig.mode.current", .fixed = NOT_AVAILABLE},
    {"mig.mode.pending", .fixed = NOT_AVAILABLE},
    {"ecc.mode.current", .fixed = NOT_AVAILABLE},
    {"ecc.errors.uncorrected.volatile.total", .fixed = NOT_AVAILABLE},
    {"temperature.gpu", .fixed = NOT_AVAILABLE},
    {"fan.speed", .unit = "%", .fixed = NOT_AVAILABLE},
    {"power.draw", .unit = "W", .fixed = NOT_AVAILABLE},
    {"power.limit", .unit = "W", .fixed = NOT_AVAILABLE},
};

static const struct field *find_field(const char *name) {
    for (const struct field *f = FIELDS; f < FIELDS + sizeof FIELDS / sizeof *FIELDS; f++)
        if (!strcmp(name, f->name) || (f->alias && !strcmp(name, f->alias)))
            return f;
    return NULL;
}

static void print_timestamp(void) {
    struct timespec now;
    char text[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(text, sizeof text, "%Y/%m/%d %H:%M:%S", localtime(&now.tv_sec));
    printf("%s.%03ld", text, now.tv_nsec / 1000000);
}

static void print_value(const struct snapshot *snapshot, const struct card *card,
                        const struct field *field) {
    switch (field->source) {
    case FIXED: printf("%s", field->fixed); break;
    case TIMESTAMP: print_timestamp(); break;
    case DRIVER: printf("%s", snapshot->driver_version); break;
    case COUNT: printf("%u", snapshot->attached); break;
    case INDEX: printf("%u", card->index); break;
    case NAME: printf("%s", card->name); break;
    case UUID: printf("%s", card->uuid); break;
    case BUS_ID: printf("%s", card->pci.bus_id); break;
    case CAPABILITY: printf("%d.%d", card->capability_major, card->capability_minor); break;
    case TOTAL: printf("%llu", card->total_mib); break;
    case USED: printf("%llu", card->used_mib); break;
    case FREE: printf("%llu", card->free_mib); break;
    }
}

static bool parse_format(char *format, bool *header, bool *units) {
    bool csv = false;
    for (char *word; (word = strsep(&format, ","));) {
        if (!strcmp(word, "csv"))
            csv = true;
        else if (!strcmp(word, "noheader"))
            *header = false;
        else if (!strcmp(word, "nounits"))
            *units = false;
        else
            return false;
    }
    return csv;
}

int print_query(const struct snapshot *snapshot, char *fields, char *format) {
    bool header = true, units = true;
    if (!parse_format(format, &header, &units)) {
        puts("Format modifier is not recognized. Please run 'nvidia-smi -h' for help.");
        return EXIT_BAD_ARGUMENT;
    }
    const struct field *columns[MAX_COLUMNS];
    unsigned width = 0;
    for (char *name; (name = strsep(&fields, ","));) {
        name += strspn(name, " ");
        if (width == MAX_COLUMNS || !(columns[width++] = find_field(name))) {
            printf("Field \"%s\" is not a valid field to query.\n\n", name);
            return EXIT_BAD_ARGUMENT;
        }
    }
    for (unsigned i = 0; header && i < width; i++) {
        printf("%s", columns[i]->name);
        if (columns[i]->unit)
            printf(" [%s]", columns[i]->unit);
        printf(i + 1 < width ? ", " : "\n");
    }
    for (unsigned row = 0; row < snapshot->count; row++) {
        for (unsigned i = 0; i < width; i++) {
            print_value(snapshot, &snapshot->cards[row], columns[i]);
            if (units && columns[i]->unit && columns[i]->fixed != NOT_AVAILABLE)
                printf(" %s", columns[i]->unit);
            printf(i + 1 < width ? ", " : "\n");
        }
    }
    return 0;
}
