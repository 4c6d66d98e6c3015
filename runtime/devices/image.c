#include "image.h"

#include <elf.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each symbol has a link beside the code: its address, and a jump to that address. Calls and
   address loads go through it, since a library may lie beyond the reach of a relocation. */
typedef struct {
    uint64_t address;
    uint32_t jump[2];
} link_slot;

typedef struct {
    const char *file;
    const Elf64_Shdr *sections;
    size_t section_count;
    const Elf64_Sym *symbols;
    size_t symbol_count;
    const char *names;
    size_t frames;   /* the index of .eh_frame, or 0 */
    size_t *offsets; /* of each section in the image */
    char *base;      /* the links come first */
} object_file;

static size_t round_up(size_t value, size_t step) {
    return step > 1 ? (value + step - 1) / step * step : value;
}

static bool store32(char *place, int64_t value) {
    int32_t narrow = (int32_t)value;
    memcpy(place, &narrow, 4);
    return narrow == value;
}

static bool store64(char *place, uint64_t value) {
    memcpy(place, &value, 8);
    return true;
}

#if defined(__x86_64__)
enum { MACHINE = EM_X86_64 };
static const uint32_t JUMP[2] = {0xFFF225FF, 0xCCCCFFFF}; /* jmp *-14(%rip) */

static bool patch(uint32_t type, char *place, const link_slot *link, int64_t addend) {
    uint64_t from = (uint64_t)place - addend;
    switch (type) {
    case R_X86_64_64: return store64(place, link->address + addend);
    case R_X86_64_PC64: return store64(place, link->address - from);
    case R_X86_64_PC32: return store32(place, link->address - from);
    case R_X86_64_PLT32:
        return store32(place, link->address - from) || store32(place, (uint64_t)link->jump - from);
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX: return store32(place, (uint64_t)link - from);
    default: return false;
    }
}

#elif defined(__aarch64__)
enum { MACHINE = EM_AARCH64 };
static const uint32_t JUMP[2] = {0x58FFFFD0, 0xD61F0200}; /* ldr x16, .-8; br x16 */

static bool set_field(char *place, int shift, int bits, uint64_t value) {
    uint32_t instruction, mask = ((1u << bits) - 1) << shift;
    memcpy(&instruction, place, 4);
    instruction = (instruction & ~mask) | ((uint32_t)value << shift & mask);
    memcpy(place, &instruction, 4);
    return true;
}

static bool set_page(char *place, uint64_t target) {
    int64_t pages = (int64_t)(target >> 12) - (int64_t)((uint64_t)place >> 12);
    return llabs(pages) < 1 << 20 && set_field(place, 29, 2, pages) &&
           set_field(place, 5, 19, pages >> 2);
}

static bool set_branch(char *place, uint64_t target) {
    int64_t distance = target - (uint64_t)place;
    return llabs(distance) < 1 << 27 && set_field(place, 0, 26, distance >> 2);
}

static bool patch(uint32_t type, char *place, const link_slot *link, int64_t addend) {
    uint64_t target = link->address + addend, low = target & 0xFFF;
    switch (type) {
    case R_AARCH64_ABS64: return store64(place, target);
    case R_AARCH64_PREL64: return store64(place, target - (uint64_t)place);
    case R_AARCH64_PREL32: return store32(place, target - (uint64_t)place);
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
        return set_branch(place, target) || set_branch(place, (uint64_t)link->jump);
    case R_AARCH64_ADR_PREL_PG_HI21: return set_page(place, target);
    case R_AARCH64_ADR_GOT_PAGE: return set_page(place, (uint64_t)link);
    case R_AARCH64_LD64_GOT_LO12_NC: return set_field(place, 10, 12, ((uint64_t)link & 0xFFF) >> 3);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return set_field(place, 10, 12, low);
    case R_AARCH64_LDST16_ABS_LO12_NC: return set_field(place, 10, 12, low >> 1);
    case R_AARCH64_LDST32_ABS_LO12_NC: return set_field(place, 10, 12, low >> 2);
    case R_AARCH64_LDST64_ABS_LO12_NC: return set_field(place, 10, 12, low >> 3);
    case R_AARCH64_LDST128_ABS_LO12_NC: return set_field(place, 10, 12, low >> 4);
    default: return false;
    }
}

#else
#error "proteus-py runs on x86-64 and AArch64"
#endif

static bool read_headers(object_file *object, size_t size) {
    const Elf64_Ehdr *header = (const void *)object->file;
    if (size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_type != ET_REL || header->e_machine != MACHINE || header->e_shoff > size ||
        header->e_shnum * sizeof(Elf64_Shdr) > size - header->e_shoff)
        return false;
    object->sections = (const void *)(object->file + header->e_shoff);
    object->section_count = header->e_shnum;
    for (size_t i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *section = &object->sections[i];
        if (section->sh_type != SHT_NOBITS &&
            (section->sh_offset > size || section->sh_size > size - section->sh_offset))
            return false;
        if (section->sh_type == SHT_SYMTAB && section->sh_link < object->section_count) {
            object->symbols = (const void *)(object->file + section->sh_offset);
            object->symbol_count = section->sh_size / sizeof(Elf64_Sym);
            object->names = object->file + object->sections[section->sh_link].sh_offset;
        }
    }
    if (header->e_shstrndx >= object->section_count) return false;
    const char *titles = object->file + object->sections[header->e_shstrndx].sh_offset;
    for (size_t i = 1; i < object->section_count; i++)
        if (strcmp(titles + object->sections[i].sh_name, ".eh_frame") == 0) object->frames = i;
    return object->symbols != NULL;
}

/* Places the writable sections, or the others, from `end` on. Returns the next free page. */
static size_t lay_out(object_file *object, bool writable, size_t end) {
    for (size_t i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *section = &object->sections[i];
        if ((section->sh_flags & SHF_ALLOC) && !(section->sh_flags & SHF_WRITE) != writable) {
            object->offsets[i] = round_up(end, section->sh_addralign);
            end = object->offsets[i] + section->sh_size;
            if (i == object->frames) end += sizeof(uint32_t); /* a zero ends the tables */
        }
    }
    return round_up(end, sysconf(_SC_PAGESIZE));
}

static void copy_sections(const object_file *object) {
    for (size_t i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *section = &object->sections[i];
        if ((section->sh_flags & SHF_ALLOC) && section->sh_type != SHT_NOBITS)
            memcpy(object->base + object->offsets[i], object->file + section->sh_offset,
                   section->sh_size);
    }
}

static bool link_symbols(const object_file *object, pj_image *image, const char *entry,
                         pj_resolver resolve, void *data, pj_error *error) {
    link_slot *links = (void *)object->base;
    for (size_t i = 1; i < object->symbol_count; i++) {
        const Elf64_Sym *symbol = &object->symbols[i];
        const char *name = object->names + symbol->st_name;
        void *address = (void *)symbol->st_value;
        if (symbol->st_shndx == SHN_UNDEF) {
            address = resolve(name, data);
            if (!address && ELF64_ST_BIND(symbol->st_info) != STB_WEAK)
                return pj_fail(error, "the code uses `%s`, which nothing defines", name);
        } else if (symbol->st_shndx < object->section_count) {
            address = object->base + object->offsets[symbol->st_shndx] + symbol->st_value;
            if (strcmp(name, entry) == 0) image->entry = address;
        }
        links[i] = (link_slot){(uint64_t)address, {JUMP[0], JUMP[1]}};
    }
    return image->entry || pj_fail(error, "the code does not define `%s`", entry);
}

static bool relocate(const object_file *object, pj_error *error) {
    const link_slot *links = (void *)object->base;
    for (size_t i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *section = &object->sections[i];
        if (section->sh_type != SHT_RELA ||
            !(object->sections[section->sh_info].sh_flags & SHF_ALLOC))
            continue;
        const Elf64_Rela *next = (const void *)(object->file + section->sh_offset);
        for (size_t left = section->sh_size / sizeof *next; left; left--, next++) {
            char *place = object->base + object->offsets[section->sh_info] + next->r_offset;
            size_t symbol = ELF64_R_SYM(next->r_info);
            unsigned type = ELF64_R_TYPE(next->r_info);
            if (!patch(type, place, &links[symbol], next->r_addend))
                return pj_fail(error, "cannot apply relocation type %u to `%s`", type,
                               object->names + object->symbols[symbol].st_name);
        }
    }
    return true;
}

bool pj_image_load(pj_image *image, const void *file, size_t size, const char *entry,
                   pj_resolver resolve, void *data, pj_error *error) {
    object_file object = {.file = file};
    *image = (pj_image){0};
    if (!read_headers(&object, size)) return pj_fail(error, "not an object file for this machine");
    object.offsets = calloc(object.section_count, sizeof *object.offsets);
    if (!object.offsets) return pj_fail(error, "out of memory");

    size_t fixed = lay_out(&object, false, object.symbol_count * sizeof(link_slot));
    size_t total = lay_out(&object, true, fixed);
    object.base = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool loaded = object.base != MAP_FAILED || pj_fail(error, "cannot map memory for code: %m");
    if (loaded) {
        image->base = object.base;
        image->size = total;
        if (object.frames) image->frames = object.base + object.offsets[object.frames];
        copy_sections(&object);
        loaded = link_symbols(&object, image, entry, resolve, data, error) &&
                 relocate(&object, error) &&
                 (mprotect(object.base, fixed, PROT_READ | PROT_EXEC) == 0 ||
                  pj_fail(error, "cannot make memory executable: %m"));
    }
    free(object.offsets);
    if (loaded) __builtin___clear_cache(object.base, object.base + fixed);
    else pj_image_unload(image);
    return loaded;
}

void pj_image_unload(pj_image *image) {
    if (image->base) munmap(image->base, image->size);
    *image = (pj_image){0};
}
