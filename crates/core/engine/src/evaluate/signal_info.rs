//! `$_siginfo`: Linux's `siginfo_t`.

use crate::{Engine, Selection};
use wb_expr::Value;
use wb_symbols::{Field, RecordKeyword, Type};
use wb_target::{Host, TargetResult, ThreadId};

pub(super) const NAME: &str = "_siginfo";

impl Engine {
    fn host_thread(&self, selection: Selection) -> Option<(&dyn Host, ThreadId)> {
        let thread = self.threads.get(&selection.thread?).filter(|thread| !thread.is_wave())?;
        Some((self.inferior(selection.inferior).ok()?.host()?, thread.id))
    }

    pub(super) fn signal_info(&self, selection: Selection) -> Option<Value> {
        let (host, thread) = self.host_thread(selection)?;
        Some(value(host.signal_info(thread).ok()?).in_variable(NAME))
    }

    pub(super) fn set_signal_info(
        &self,
        selection: Selection,
        bytes: &[u8],
    ) -> Option<TargetResult<()>> {
        self.host_thread(selection).map(|(host, thread)| host.set_signal_info(thread, bytes))
    }
}

/// Each member is at the next multiple of its alignment.
fn structure(members: &[(&str, &Type)]) -> Type {
    let mut end = 0u64;
    let fields = members.iter().map(|(name, ty)| {
        let offset = end.next_multiple_of(ty.alignment().max(1));
        end = offset + ty.size();
        Field::new(name, (*ty).clone(), offset)
    });
    let fields = fields.collect();
    Type::record(RecordKeyword::Struct, None, end, fields)
}

fn union(members: &[(&str, &Type)]) -> Type {
    let size = members.iter().map(|(_, ty)| ty.size()).max().unwrap_or(0);
    Type::record(
        RecordKeyword::Union,
        None,
        size,
        members.iter().map(|(name, ty)| Field::new(name, (*ty).clone(), 0)).collect(),
    )
}

fn value(bytes: Vec<u8>) -> Value {
    let (int, unsigned, long) = (
        &Type::integer("int", 4, true),
        &Type::integer("unsigned int", 4, false),
        &Type::integer("long", 8, true),
    );
    let pointer = &Type::void().pointer();
    let pid = ("si_pid", int);
    let uid = ("si_uid", unsigned);
    let payload = &union(&[("sival_int", int), ("sival_ptr", pointer)]);
    let by_cause = union(&[
        ("_pad", &int.array(Some(28))),
        ("_kill", &structure(&[pid, uid])),
        ("_timer", &structure(&[("si_tid", int), ("si_overrun", int), ("si_sigval", payload)])),
        ("_rt", &structure(&[pid, uid, ("si_sigval", payload)])),
        (
            "_sigchld",
            &structure(&[pid, uid, ("si_status", int), ("si_utime", long), ("si_stime", long)]),
        ),
        ("_sigfault", &structure(&[("si_addr", pointer)])),
        ("_sigpoll", &structure(&[("si_band", long), ("si_fd", int)])),
        ("_sigsys", &structure(&[("_call_addr", pointer), ("_syscall", int), ("_arch", unsigned)])),
    ]);
    Value::from_bytes(
        structure(&[
            ("si_signo", int),
            ("si_errno", int),
            ("si_code", int),
            ("_sifields", &by_cause),
        ]),
        bytes,
    )
}
