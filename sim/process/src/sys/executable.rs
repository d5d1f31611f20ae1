//! The running executable, parsed once: its segments, its relocations and its thread-locals.
//!
//! # Invariants
//!
//! - The file mapping is never unmapped, and Linux refuses writes to a running executable.
//! - Every offset is relative to the image's base, and lies within a segment.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

use object::elf;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, Rela, SectionHeader, Sym};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolIndex};

use super::context::get_thread_pointer;
use super::region::{IMAGE, IMPORT_TRAPS, LIST_CAPACITY, PAGE_SIZE, Region};
use super::shim::{self, Binding};

pub(super) const EXECUTABLE_PATH: &str = "/proc/self/exe";
/// The distance between the trap addresses of two imports. It covers the fields of a data symbol.
const IMPORT_TRAP_STRIDE: usize = PAGE_SIZE;
/// The static thread-local blocks of shared libraries end within this distance of the executable's.
pub(super) const MAX_LIBRARY_TLS_SIZE: usize = 64 << 10;
const ENDIAN: LittleEndian = LittleEndian;

type Error = Box<dyn std::error::Error>;
type Elf = ElfFile64<'static, LittleEndian>;

static EXECUTABLE: OnceLock<Result<Executable, String>> = OnceLock::new();

pub(super) struct Segment {
    pub offsets: Range<usize>,
    pub file_offset: usize,
    pub file_length: usize,
    pub protection: i32,
}

/// The value of a relocated word.
#[derive(Clone, Copy)]
pub(super) enum Target {
    /// An offset in the guest's region.
    Relative(usize),
    Absolute(usize),
}

#[derive(Default)]
pub(crate) struct Executable {
    /// Where the dynamic loader mapped the host's copy.
    pub(super) host_base: usize,
    pub(super) file: &'static [u8],
    pub(super) segments: Vec<Segment>,
    pub(super) relocations: Vec<(usize, Target)>,
    /// The writable segments, page-aligned.
    pub(super) statics: Range<usize>,
    /// The unit in which writes to `statics` are tracked.
    pub(super) chunk_size: usize,
    pub(super) text: Range<usize>,
    pub(super) constructors: Range<usize>,
    pub(super) unwind_table: Option<usize>,
    /// The `.eh_frame_hdr` section, which lists where functions start.
    pub(super) function_table: Option<(usize, &'static [u8])>,
    /// The initial values of the executable's thread-locals. The rest of its block is zero.
    pub(super) tls_template: Range<usize>,
    /// How far below the thread pointer the executable's block starts.
    pub(super) tls_distance: usize,
    /// The same for the lowest block of a shared library.
    pub(super) total_tls_distance: usize,
    unmodelled_imports: Vec<&'static str>,
}

impl Executable {
    /// Parses the executable, or returns why it cannot run as a guest.
    pub fn load() -> Result<&'static Executable, &'static str> {
        let parsed = EXECUTABLE.get_or_init(|| Executable::parse().map_err(|it| it.to_string()));
        parsed.as_ref().map_err(String::as_str)
    }

    /// Returns the executable in a worker process, which starts only once it is loaded.
    pub fn get_loaded() -> &'static Executable {
        match EXECUTABLE.get() {
            Some(Ok(executable)) => executable,
            _ => std::process::abort(),
        }
    }

    /// Returns the index of the import whose trap is at `offset` in a region.
    pub(super) fn locate_import_trap(offset: usize) -> Option<usize> {
        (IMPORT_TRAPS.contains(&offset)).then(|| (offset - IMPORT_TRAPS.start) / IMPORT_TRAP_STRIDE)
    }

    pub fn get_import_name(&self, index: usize) -> Option<&'static str> {
        self.unmodelled_imports.get(index).copied()
    }

    /// Returns the address in the host's copy that corresponds to `offset` in a guest's.
    pub fn get_host_address(&self, offset: usize) -> Option<usize> {
        self.text.contains(&offset).then(|| self.host_base + offset)
    }

    /// Returns the offset of the instruction at `address`, in the host's copy or in a guest's.
    pub fn get_code_offset(&self, address: usize) -> usize {
        let host_offset = address.wrapping_sub(self.host_base);
        Region::locate(address).map_or(host_offset, |(_, offset)| offset)
    }

    /// Returns the offsets of each function whose mangled name satisfies `is_match`. A stripped
    /// executable has none.
    pub fn find_functions(&self, is_match: impl Fn(&str) -> bool) -> Vec<Range<usize>> {
        let elf = Elf::parse(self.file).expect("`load` has parsed it");
        let functions = (elf.symbols()).filter(|it| it.name().is_ok_and(&is_match));
        let get_offsets = |start: u64, size: u64| start as usize..(start + size) as usize;
        Vec::from_iter(functions.map(|it| get_offsets(it.address(), it.size())))
    }

    fn parse() -> Result<Executable, Error> {
        let file = map_file(&File::open(EXECUTABLE_PATH)?)?;
        let elf = Elf::parse(file)?;
        let headers = elf.elf_program_headers();
        let has_loader = headers.iter().any(|it| it.p_type(ENDIAN) == elf::PT_INTERP);
        if elf.elf_header().e_type(ENDIAN) != elf::ET_DYN || !has_loader {
            return Err(
                "it must be position-independent and link glibc dynamically, as is \
                Rust's default: remove `relocation-model` and `crt-static` from the flags"
                    .into(),
            );
        }
        let symbols = elf.elf_dynamic_symbol_table();
        let is_malloc = |symbol| symbols.symbol_name(ENDIAN, symbol) == Ok(b"malloc");
        if (symbols.iter()).any(|symbol| !symbol.is_undefined(ENDIAN) && is_malloc(symbol)) {
            return Err(
                "it replaces libc's `malloc`: turn off mimalloc's feature `override`, or \
                jemalloc's `unprefixed_malloc_on_supported_platforms`"
                    .into(),
            );
        }
        let mut executable = Executable {
            file,
            ..Executable::default()
        };
        executable.read_loaded_modules();
        executable.read_layout(&elf)?;
        executable.read_relocations(&elf)?;
        let is_from_std = |name: &&str| name.contains("3std") && name.contains("9panicking");
        if executable.unmodelled_imports.iter().any(is_from_std) {
            return Err(
                "it links Rust's standard library dynamically: remove `prefer-dynamic`".into(),
            );
        }
        Ok(executable)
    }

    /// Reads where the dynamic loader put the executable and each module's thread-locals.
    fn read_loaded_modules(&mut self) {
        unsafe extern "C" fn visit(
            module: *mut libc::dl_phdr_info,
            _: usize,
            modules: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a valid `module`, and the `modules` given below.
            let (module, modules) = unsafe { (&*module, &mut *modules.cast::<Vec<_>>()) };
            modules.push((module.dlpi_addr as usize, module.dlpi_tls_data.addr()));
            0
        }
        let mut modules: Vec<(usize, usize)> = Vec::new();
        // SAFETY: `visit` treats the argument as the type that it has.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut modules).cast()) };
        let get_distance = |block: usize| get_thread_pointer().wrapping_sub(block);
        // The first module is the executable. It has thread-locals, because `std` does.
        self.host_base = modules[0].0;
        self.tls_distance = get_distance(modules[0].1);
        self.total_tls_distance = (modules.iter().map(|(_, block)| get_distance(*block)))
            .filter(|distance| *distance <= self.tls_distance + MAX_LIBRARY_TLS_SIZE)
            .fold(0, usize::max);
    }

    fn read_layout(&mut self, elf: &Elf) -> Result<(), Error> {
        for header in elf.elf_program_headers() {
            let start = header.p_vaddr(ENDIAN) as usize;
            let file_length = header.p_filesz(ENDIAN) as usize;
            let flags = header.p_flags(ENDIAN);
            let select = |flag, protection| if flags & flag != 0 { protection } else { 0 };
            match header.p_type(ENDIAN) {
                elf::PT_LOAD => self.segments.push(Segment {
                    offsets: start..start + header.p_memsz(ENDIAN) as usize,
                    file_offset: header.p_offset(ENDIAN) as usize,
                    file_length,
                    protection: libc::PROT_READ
                        | select(elf::PF_W, libc::PROT_WRITE)
                        | select(elf::PF_X, libc::PROT_EXEC),
                }),
                elf::PT_TLS => self.tls_template = start..start + file_length,
                _ => {}
            }
        }
        let get_span = |protection: i32| {
            let matching = self
                .segments
                .iter()
                .filter(|it| it.protection & protection != 0);
            let offsets = matching.map(|segment| segment.offsets.clone());
            let span = offsets.reduce(|first, second| first.start..second.end);
            let span = span.unwrap_or_default();
            span.start - span.start % PAGE_SIZE..span.end.next_multiple_of(PAGE_SIZE)
        };
        (self.statics, self.text) = (get_span(libc::PROT_WRITE), get_span(libc::PROT_EXEC));
        if get_span(libc::PROT_READ).end > IMAGE.end {
            return Err("its code and statics exceed 4 GiB".into());
        }
        self.chunk_size = (self.statics.len().div_ceil(LIST_CAPACITY)).next_multiple_of(PAGE_SIZE);
        if let Some(section) = elf.section_by_name(".init_array") {
            let start = section.address() as usize;
            self.constructors = start..start + section.size() as usize;
        }
        self.unwind_table = (elf.section_by_name(".eh_frame")).map(|it| it.address() as usize);
        if let Some(section) = elf.section_by_name(".eh_frame_hdr") {
            self.function_table = Some((section.address() as usize, section.data()?));
        }
        Ok(())
    }

    fn read_relocations(&mut self, elf: &Elf) -> Result<(), Error> {
        let is_loaded = |section: &&elf::SectionHeader64<_>| {
            section.sh_flags(ENDIAN) & u64::from(elf::SHF_ALLOC) != 0
        };
        for section in elf.elf_section_table().iter().filter(is_loaded) {
            if let Some((entries, _)) = section.rela(ENDIAN, self.file)? {
                for entry in entries {
                    let target = self.resolve_relocation(elf, entry)?;
                    self.relocations
                        .push((entry.r_offset(ENDIAN) as usize, target));
                }
            }
            for offset in section.relr(ENDIAN, self.file)?.into_iter().flatten() {
                let addend = self.read_file_word(offset as usize);
                let addend = addend.ok_or("a packed relocation lies outside the file")?;
                self.relocations
                    .push((offset as usize, Target::Relative(addend)));
            }
        }
        match (self.relocations.iter()).all(|(offset, _)| self.statics.contains(offset)) {
            true => Ok(()),
            false => Err("it has relocations in read-only segments".into()),
        }
    }

    /// Returns the file's content from where it is mapped at `offset` in an image.
    pub(super) fn read_file(&self, offset: usize) -> Option<&'static [u8]> {
        let segment = (self.segments.iter()).find(|segment| segment.offsets.contains(&offset))?;
        self.file
            .get(segment.file_offset + offset - segment.offsets.start..)
    }

    fn read_file_word(&self, offset: usize) -> Option<usize> {
        Some(usize::from_le_bytes(
            *self.read_file(offset)?.first_chunk()?,
        ))
    }

    fn resolve_relocation(
        &mut self,
        elf: &Elf,
        entry: &elf::Rela64<LittleEndian>,
    ) -> Result<Target, Error> {
        let addend = entry.r_addend(ENDIAN) as usize;
        let kind = entry.r_type(ENDIAN, false);
        if kind == elf::R_X86_64_RELATIVE {
            return Ok(Target::Relative(addend));
        }
        let address = self.host_base + entry.r_offset(ENDIAN) as usize;
        // SAFETY: the loader has written this word of the host's copy. Where the value is used, it
        // is an entry of the global offset table or a standard stream, which nothing changes.
        let read_host_value =
            || unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_unaligned() };
        match kind {
            elf::R_X86_64_IRELATIVE => {
                return Ok(Target::Relative(
                    read_host_value().wrapping_sub(self.host_base),
                ));
            }
            elf::R_X86_64_TPOFF64 | elf::R_X86_64_DTPMOD64 | elf::R_X86_64_DTPOFF64 => {
                return Ok(Target::Absolute(read_host_value()));
            }
            _ => {}
        }
        let symbols = elf.elf_dynamic_symbol_table();
        let symbol = symbols.symbol(SymbolIndex(entry.r_sym(ENDIAN, false) as usize))?;
        let name = str::from_utf8(symbols.symbol_name(ENDIAN, symbol)?)?;
        let target = match kind {
            elf::R_X86_64_COPY if matches!(name, "stdin" | "stdout" | "stderr") => {
                Target::Absolute(read_host_value())
            }
            elf::R_X86_64_64 | elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT => {
                match symbol.is_undefined(ENDIAN) {
                    true => self.bind_import(name, symbol.is_weak()),
                    false => Target::Relative(symbol.st_value(ENDIAN) as usize),
                }
            }
            _ => {
                return Err(format!("`{name}` has a relocation of unsupported type {kind}").into());
            }
        };
        Ok(match target {
            Target::Relative(offset) => Target::Relative(offset.wrapping_add(addend)),
            Target::Absolute(address) => Target::Absolute(address.wrapping_add(addend)),
        })
    }

    fn bind_import(&mut self, name: &'static str, is_weak: bool) -> Target {
        match shim::bind_import(name) {
            Some(Binding::Address(address)) => Target::Absolute(address),
            Some(Binding::RegionOffset(offset)) => Target::Relative(offset),
            // The caller of a weak symbol has a fallback for its absence.
            None if is_weak => Target::Absolute(0),
            None => {
                let index = self.unmodelled_imports.len();
                self.unmodelled_imports.push(name);
                Target::Relative(IMPORT_TRAPS.start + index * IMPORT_TRAP_STRIDE)
            }
        }
    }
}

fn map_file(file: &File) -> std::io::Result<&'static [u8]> {
    let length = file.metadata()?.len() as usize;
    let (protection, flags) = (libc::PROT_READ, libc::MAP_PRIVATE);
    // SAFETY: a new mapping at an address of Linux's choice; see the module's invariants.
    unsafe {
        match libc::mmap(
            std::ptr::null_mut(),
            length,
            protection,
            flags,
            file.as_raw_fd(),
            0,
        ) {
            libc::MAP_FAILED => Err(std::io::Error::last_os_error()),
            address => Ok(std::slice::from_raw_parts(address.cast(), length)),
        }
    }
}
