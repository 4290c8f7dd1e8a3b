//! The program's actions for the signals of a crash, and the handlers that stand in for them.

use core::ffi::{c_int, c_uint, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::c::{self, Action, Context, Hidden, SA_ONSTACK, SA_RESETHAND, SA_SIGINFO, SIG_DFL};
use crate::spare_stacks::{self, Delivery};
use crate::{crash, protocol};

type Handler = unsafe extern "C" fn(c_int, *mut c_void, *mut Context);
type Sigaction = unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int;

const SIGNALS: [c_int; 5] = [c::SIGILL, c::SIGABRT, c::SIGBUS, c::SIGFPE, c::SIGSEGV];
/// The flags that the kernel is not given as the program gave them.
const CHANGED_FLAGS: [c_uint; 3] = [SA_SIGINFO, SA_ONSTACK, SA_RESETHAND];

static SIGACTION: Hidden = Hidden::new(c"sigaction");
/// The handler that [`on_handled`] stands for, for each of [`SIGNALS`]. The default action is not
/// noted here, since a child of `vfork` asks for it in its parent's memory.
static HANDLERS: [AtomicU64; SIGNALS.len()] = [const { AtomicU64::new(0) }; SIGNALS.len()];

/// A handler's address, with [`CHANGED_FLAGS`] above it, so that both change at once.
#[derive(Clone, Copy)]
struct OwnHandler(u64);

impl OwnHandler {
    const FIRST_FLAG: usize = 60;

    fn of(action: &Action) -> Self {
        let given =
            CHANGED_FLAGS.iter().zip(Self::FIRST_FLAG..).filter(|it| action.flags & it.0 != 0);
        Self(given.fold(action.handler as u64, |all, (_, bit)| all | 1 << bit))
    }

    fn address(self) -> usize {
        (self.0 % (1 << Self::FIRST_FLAG)) as usize
    }

    fn flags(self) -> c_uint {
        let given =
            CHANGED_FLAGS.iter().zip(Self::FIRST_FLAG..).filter(|it| self.0 >> it.1 & 1 != 0);
        given.fold(0, |all, (flag, _)| all | flag)
    }
}

fn slot_of(signal: c_int) -> Option<&'static AtomicU64> {
    SIGNALS.iter().zip(&HANDLERS).find_map(|(&known, slot)| (known == signal).then_some(slot))
}

fn address_of(handler: Handler) -> usize {
    handler as usize
}

/// What the kernel is given for the action that the program asks for.
fn stand_in(signal: c_int, slot: &AtomicU64, action: &Action) -> Action {
    // Only with another stack can an overflow be heard of.
    let flags = SA_SIGINFO | if signal == c::SIGSEGV { SA_ONSTACK } else { 0 };
    // A library behind ours may keep handlers to call them in turn, and each must stay itself.
    let is_chained = SIGACTION.address().cast_const() != (c::__sigaction as *const ()).cast();
    let is_ours = [on_default, on_handled].map(address_of).contains(&action.handler);
    match action.handler {
        SIG_DFL => Action { handler: address_of(on_default), mask: [!0; _], flags, restorer: 0 },
        c::SIG_IGN => *action,
        _ if is_chained || is_ours => *action,
        _ => {
            slot.store(OwnHandler::of(action).0, SeqCst);
            let flags = action.flags & !SA_RESETHAND | flags;
            Action { handler: address_of(on_handled), flags, ..*action }
        }
    }
}

/// # Safety
/// As for the C library's.
#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: that is its type, and the caller vouches for the pointers.
    unsafe {
        let hidden = SIGACTION.get::<Sigaction>();
        let Some(slot) = slot_of(signal) else { return hidden(signal, new, old) };
        let former = OwnHandler(slot.load(SeqCst));
        let new = new.as_ref().map(|action| stand_in(signal, slot, action));
        let status = hidden(signal, new.as_ref().map_or(null(), core::ptr::from_ref), old);
        match old.as_mut().filter(|_| status == 0) {
            Some(old) if old.handler == address_of(on_default) => *old = Action::default(),
            Some(old) if old.handler == address_of(on_handled) => {
                old.handler = former.address();
                old.flags = old.flags & !(SA_SIGINFO | SA_ONSTACK) | former.flags();
            }
            _ => {}
        }
        status
    }
}

fn set_handler(signal: c_int, handler: usize, flags: c_uint) -> usize {
    let mut new = Action { handler, flags, ..Action::default() };
    new.mask[0] = if flags & c::SA_NODEFER == 0 { c::bit_of(signal) } else { 0 };
    let mut old = Action::default();
    // SAFETY: both are actions.
    if unsafe { sigaction(signal, &new, &mut old) } == 0 { old.handler } else { c::SIG_ERR }
}

/// The C library's relatives of `signal` reach its own `sigaction` directly.
macro_rules! signal_hooks {
    ($($name:ident, $text:literal: $flags:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(signal: c_int, handler: usize) -> usize {
            static HIDDEN: Hidden = Hidden::new($text);
            if slot_of(signal).is_some() && handler != c::SIG_ERR {
                return set_handler(signal, handler, $flags);
            }
            // SAFETY: that is its type.
            unsafe { HIDDEN.get::<extern "C" fn(c_int, usize) -> usize>()(signal, handler) }
        }
    )*};
}

signal_hooks! {
    signal, c"signal": c::SA_RESTART;
    bsd_signal, c"bsd_signal": c::SA_RESTART;
    sysv_signal, c"sysv_signal": SA_RESETHAND | c::SA_NODEFER;
    __sysv_signal, c"__sysv_signal": SA_RESETHAND | c::SA_NODEFER;
}

pub fn prepare() {
    for signal in SIGNALS {
        let mut present = Action::default();
        // SAFETY: it is an action.
        unsafe {
            if sigaction(signal, null(), &mut present) == 0 && present.handler == SIG_DFL {
                sigaction(signal, &present, null_mut());
            }
        }
    }
}

/// # Safety
/// As for any handler: the arguments are the kernel's.
unsafe extern "C" fn on_default(signal: c_int, information: *mut c_void, context: *mut Context) {
    // SAFETY: the caller vouches for them.
    unsafe { crash::report(signal, information, context, protocol::FATAL) }
}

/// # Safety
/// As for `on_default`.
unsafe extern "C" fn on_handled(signal: c_int, information: *mut c_void, context: *mut Context) {
    let take = |slot: &AtomicU64| {
        let once = |own| (OwnHandler(own).flags() & SA_RESETHAND != 0).then_some(0);
        OwnHandler(slot.fetch_update(SeqCst, SeqCst, once).unwrap_or_else(|own| own))
    };
    let own = slot_of(signal).map_or(OwnHandler(0), take);
    // SAFETY: the caller vouches for the arguments, and the program for its handler. On x86-64, one
    // that takes only the signal can be given the others too.
    unsafe {
        // Another thread has just used up the handler.
        if own.address() == SIG_DFL {
            return on_default(signal, information, context);
        }
        if own.flags() & SA_RESETHAND != 0 {
            set_handler(signal, SIG_DFL, 0);
        }
        let handler = core::mem::transmute::<usize, Handler>(own.address());
        if signal == c::SIGABRT {
            handler(signal, information, context);
            // `abort` now restores the default action, in a way that we cannot see.
            if !c::is_pending(signal) {
                crash::report(signal, information, context, protocol::FATAL_IN_ABORT);
            }
            return;
        }
        match spare_stacks::deliver(context, own.flags() & SA_ONSTACK != 0) {
            Delivery::Here => handler(signal, information, context),
            Delivery::NoRoom => on_default(signal, information, context),
            // The handler returns to the kernel through the copy, so this frame is not needed.
            Delivery::Moved { by } => core::arch::asm!(
                "lea rsp, [rdx - 8]",
                "xor eax, eax",
                "jmp rcx",
                in("edi") signal,
                in("rsi") information.wrapping_byte_add(by),
                in("rdx") context.wrapping_byte_add(by),
                in("rcx") handler,
                options(noreturn),
            ),
        }
    }
}
