//! Puts a fault into words, with its places and variables looked up in the program.

mod crashes;
mod launch_origins;
mod stray_addresses;
mod variable_names;

use std::fmt;

use wb_engine::{CodePosition, Engine, Selection};
use wb_symbols::{Frame, LoadedModule, Program, SourcePosition};
use wb_target::{
    Access, AccessKind, Address, Bounds, BoundsOf, CodeSource, Fault, Finding, PlaceRole, Usage,
    address_phrase,
};

pub use crashes::crashed_level;
pub use launch_origins::{Detail, brief_frames, origin_text, origins_text};
pub use stray_addresses::describe_stray_address;
use variable_names::Namer;

/// Whether a line belongs to the compiler or to an installed library, rather than to the user.
pub fn is_library_code(position: &SourcePosition) -> bool {
    let path = position.file.path().to_string_lossy();
    let parts = [
        "/site-packages/",
        "/dist-packages/",
        "/include/hip/",
        "/include/c++/",
        "/lib/clang/",
        "/device-libs/",
    ];
    ["/usr/include", "/usr/lib", "/usr/bin"].iter().any(|it| path.starts_with(it))
        || parts.iter().any(|part| path.contains(part))
        || path.ends_with("/wavebreak.h")
        || wb_arch::is_in_toolkit(position.file.path())
}

/// One frame of a stack that is known only by its addresses.
#[derive(Clone, Default)]
pub struct Call {
    pub function: Option<String>,
    pub address: u64,
    pub position: Option<SourcePosition>,
    /// The path of the program or library that has the code, if a file has it.
    pub library: Option<String>,
}

/// Another place that has to do with a fault.
#[derive(Clone)]
pub struct ExplainedPlace {
    pub role: PlaceRole,
    /// Innermost first, and never empty.
    pub calls: Vec<Call>,
}

pub struct Explanation {
    /// Such as "4-byte store to unmapped address 0x10". Empty if there is nothing to say.
    pub message: String,
    /// The name of a finding's kind.
    pub kind: Option<&'static str>,
    pub related: Vec<ExplainedPlace>,
}

impl Explanation {
    /// `selection` is the thread or lane at fault.
    pub fn new(fault: &Fault, engine: &Engine, selection: Selection) -> Self {
        let message = match fault.finding() {
            Some(finding) => {
                let address = fault.address.unwrap_or_default();
                Wording { address, namer: Namer::new(engine, selection) }.of(finding)
            }
            None => fault.problem.to_string(),
        };
        let mut related = Vec::new();
        if let Ok(inferior) = engine.inferior(selection.inferior) {
            related.extend(fault.related.iter().map(|place| ExplainedPlace {
                role: place.role,
                calls: calls_at(&place.stack, &inferior.program),
            }));
        }
        Self { message, kind: fault.finding().map(|finding| finding.kind().name()), related }
    }
}

fn calls_at(stack: &[u64], program: &Program) -> Vec<Call> {
    // A host's stack runs from our own library through the program to the C library's start-up
    // code.
    let is_programs = |address: &u64| {
        program.module_at(*address).is_some_and(|loaded| {
            let name = loaded.module.name();
            !name.contains("/libc.so") && !name.contains("/libwavebreak-")
        })
    };
    let mut addresses: Vec<u64> = stack.iter().copied().filter(is_programs).collect();
    if addresses.is_empty() {
        addresses = stack.to_vec();
    }
    let mut calls = Vec::new();
    for address in addresses {
        let library = program.module_at(address).and_then(file_of);
        for (function, position) in program.calls_at(address) {
            let function = function.map(|function| function.name());
            let is_main = function.as_deref() == Some("main");
            if function.as_deref() == Some("_start") && !calls.is_empty() {
                return calls;
            }
            calls.push(Call { function, address, position, library: library.clone() });
            if is_main {
                return calls;
            }
        }
    }
    calls
}

fn file_of(loaded: &LoadedModule) -> Option<String> {
    match CodeSource::from_uri(loaded.module.name()) {
        Some(CodeSource::File { path, .. }) => Some(path.to_string_lossy().into()),
        Some(_) => None,
        None => Some(loaded.module.name().into()),
    }
}

impl Call {
    pub fn of_frame(frame: &Frame) -> Self {
        Self {
            function: frame.name(),
            address: frame.pc(),
            position: frame.position().filter(|position| position.line > 0),
            library: frame.module().and_then(file_of),
        }
    }

    pub fn of_position(code: &CodePosition) -> Self {
        Self {
            function: code.function.clone(),
            address: code.address,
            position: code.position.clone(),
            library: code.module.clone(),
        }
    }

    pub fn name(&self) -> &str {
        self.function.as_deref().unwrap_or("??")
    }

    /// Whether it is in the library that the debugger has put in the program.
    pub fn is_debuggers(&self) -> bool {
        self.library.as_ref().is_some_and(|path| path.contains("/libwavebreak-"))
    }

    pub fn is_users(&self) -> bool {
        // The stub that launches a kernel has the kernel's own line.
        let is_stub = self.function.as_ref().is_some_and(|name| name.contains("__device_stub__"));
        !is_stub && self.position.as_ref().is_some_and(|position| !is_library_code(position))
    }

    /// The innermost in the user's own code, or failing that the innermost with a line.
    pub fn best_of(calls: &[Call]) -> &Call {
        let with_line = || calls.iter().find(|call| call.position.is_some());
        calls.iter().find(|call| call.is_users()).or_else(with_line).unwrap_or(&calls[0])
    }
}

impl ExplainedPlace {
    /// Words that fit before " at FILE:LINE".
    pub fn what(&self) -> &'static str {
        match self.role {
            PlaceRole::OtherAccess => "the other access is",
            PlaceRole::Loaded => "it was loaded",
            PlaceRole::Shuffled => "it was shuffled",
            PlaceRole::Produced => "it was produced",
            PlaceRole::FirstUsed => "it was first used",
            PlaceRole::Barrier => "the barrier is",
            PlaceRole::Allocated => "the block was allocated",
            PlaceRole::Freed => "the block was freed",

            PlaceRole::OtherEnqueued => "the other work was enqueued",
        }
    }
}

/// Such as `blur.hip:12`, or an address.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.position {
            Some(position) => {
                write!(f, "{}:{}", position.file.name().escape_debug(), position.line)
            }
            None => write!(f, "{:#x}", self.address),
        }
    }
}

/// All on one line.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(kind) = self.kind {
            write!(f, "{kind}: ")?;
        }
        f.write_str(&self.message)?;
        for place in &self.related {
            write!(f, "; {} at {}", place.what(), Call::best_of(&place.calls))?;
        }
        Ok(())
    }
}

struct Wording<'a> {
    address: Address,
    namer: Namer<'a>,
}

fn bytes(count: u64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}

fn noun(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Load => "a load",
        AccessKind::Store => "a store",
        AccessKind::Atomic => "an atomic operation",
        AccessKind::CopyFrom => "a copy from it",
        AccessKind::CopyTo => "a copy to it",
        AccessKind::Fill => "a fill",
        AccessKind::Free => "its freeing",
        AccessKind::Allocate => "its allocation",
    }
}

fn use_of(usage: Usage) -> &'static str {
    match usage {
        Usage::Arithmetic => "is used in arithmetic",
        Usage::Comparison => "is used in a comparison",
        Usage::Address => "is used in an address",
        Usage::Atomic => "is used in an atomic operation",
        Usage::Store => "is stored",
    }
}

impl Wording<'_> {
    /// The element that the address is of, or the address.
    fn target(&self) -> String {
        let name = self.namer.element(self.address, self.address.offset);
        name.unwrap_or_else(|| address_phrase(self.address))
    }

    fn stray(&self, access: Access, Bounds { of, start, size }: Bounds) -> String {
        let mut target = address_phrase(self.address);
        let whole = match of {
            BoundsOf::SharedMemory => {
                return format!("{access} {target}, beyond the work-group's {size} bytes");
            }
            BoundsOf::Block => format!("a block of {}", bytes(size)),
            BoundsOf::Variable => {
                target = self.namer.element(self.address, start).unwrap_or(target);
                match self.namer.variable(Address::new(self.address.space, start)) {
                    Some(name) => format!("{name}, which has {}", bytes(size)),
                    None => format!("a variable of {}", bytes(size)),
                }
            }
        };
        let at = self.address.offset;
        let end = start + size;
        if at < start {
            format!("{access} {target}, {} before {whole}", bytes(start - at))
        } else if at < end {
            let beyond = at.saturating_add(access.bytes).saturating_sub(end);
            format!("{access} {target}, which ends {} after {whole}", bytes(beyond))
        } else {
            format!("{access} {target}, {} after {whole}", bytes(at - end))
        }
    }

    fn within(&self, bounds: Bounds, kind: &str) -> String {
        let offset = self.address.offset.saturating_sub(bounds.start);
        format!("{} into a {kind} of {}", bytes(offset), bytes(bounds.size))
    }

    fn of(&self, finding: &Finding) -> String {
        let triple = |[x, y, z]: [u32; 3]| format!("({x},{y},{z})");
        let special = |is_nan: bool| if is_nan { "a NaN" } else { "an infinity" };
        let address = address_phrase(self.address);
        match *finding {
            Finding::OutOfBounds { access, bounds } => self.stray(access, bounds),
            Finding::UseAfterFree { access, bounds } => {
                format!("{access} {address}, {}", self.within(bounds, "freed block"))
            }
            Finding::StackOverflow { access, limit } => format!(
                "{access} {address}, beyond the {limit} bytes of stack that the launch has on a \
                 card"
            ),
            Finding::Race { access, other, block, thread } => format!(
                "{access} {} races with {} by block {}, thread {}",
                self.target(),
                noun(other),
                triple(block),
                triple(thread)
            ),
            Finding::LostUpdate { access, lanes } => format!(
                "{access} {} by {lanes} lanes at once, each of which has read and changed it",
                self.target()
            ),
            Finding::StreamRace { access, other } => {
                format!("{access} {} races with {} in another stream", self.target(), noun(other))
            }
            Finding::HostRace { is_store, other } => format!(
                "the host {} {address} without waiting for {} by the GPU",
                if is_store { "writes to" } else { "touches" },
                noun(other)
            ),
            Finding::Uninitialised { usage } => format!(
                "a value from {}, which nothing has written, {}",
                self.target(),
                use_of(usage)
            ),
            Finding::InactiveLane { usage } => {
                format!("a value that a shuffle took from an inactive lane {}", use_of(usage))
            }
            Finding::PartialBarrier { arrived, all } => {
                format!("only {arrived} of the work-group's {all} work-items reached this barrier")
            }
            Finding::EarlyExit { arrived, all } => format!(
                "only {arrived} of the work-group's {all} work-items reached this barrier, which \
                 is harmless if the rest have ended"
            ),
            Finding::NotFinite { is_nan, began_as_nan, usage } => {
                let mut text = special(is_nan).to_owned();
                if began_as_nan != is_nan {
                    text += &format!(" that comes from {}", special(began_as_nan));
                }
                let is_atomic = usage == Usage::Atomic;
                text + if is_atomic { " goes into an atomic operation" } else { " is stored" }
            }
            Finding::MissingWait { ref register } => {
                format!("{register} is read with no wait for the load into it")
            }
            Finding::FailedCall { ref function, ref error, .. } => {
                format!("{function} has failed with {error}")
            }
            Finding::InvalidFree { ref function, bounds, was_freed } => {
                let which = match bounds {
                    Some(_) if was_freed => "which has been freed already".into(),
                    Some(bounds) => format!("which is {}", self.within(bounds, "block")),
                    None => "which is in no block that it can free".into(),
                };
                format!("{function} of {address}, {which}")
            }
            Finding::Leak { blocks: 1, bytes: size } => {
                format!("a block of {} is never freed", bytes(size))
            }
            Finding::Leak { blocks, bytes: size } => {
                format!("{blocks} blocks, of {} in all, are never freed", bytes(size))
            }
            Finding::Misaligned { access } => {
                format!("{access} {address}, which is no multiple of that size")
            }
            Finding::Clamped { access } => {
                format!("{access} {address} is outside its buffer's range, and has no effect")
            }
            Finding::UnwrittenCopy { access, bounds } => format!(
                "a copy of {} to the host includes {address}, {}, which nothing has written",
                bytes(access.bytes),
                self.within(bounds, "block")
            ),
            Finding::HostAccess { bounds } => format!(
                "the host touches {address}, {} of device memory",
                self.within(bounds, "block")
            ),
        }
    }
}
