//! Threads, waves among them.

use crate::datum::Datum;
use crate::host::Host;
use wb_commands::Result;
use wb_engine::{InferiorId, ThreadKey};

requests![threads, thread_facts, thread_name, name_thread, thread_handle];

/// Each one's key, and its number among those of all inferiors.
fn threads(host: &mut Host, id: InferiorId, with_new_waves: bool) -> Result<Vec<(ThreadKey, u64)>> {
    if with_new_waves && let Ok(debugger) = host.debugger() {
        debugger.session.refresh_waves()?;
    }
    Ok(host.engine().threads_of(id).map(|it| (it.key, it.global)).collect())
}

fn thread_facts(host: &mut Host, key: ThreadKey) -> Result<Option<Datum>> {
    Ok(host.engine().thread(key).ok().map(|thread| {
        record! {
            "number": thread.global,
            "id": thread.id.0,
            "label": thread.label(),
            "is_running": thread.is_running() && !thread.is_held(),
            "is_wave": thread.is_wave(),
            "lane": thread.lane,
        }
    }))
}

fn thread_name(host: &mut Host, key: ThreadKey) -> Result<Option<String>> {
    Ok(host.engine().thread_name(host.engine().thread(key)?))
}

fn name_thread(host: &mut Host, key: ThreadKey, name: Option<String>) -> Result {
    Ok(host.debugger()?.session.name_thread(key, name)?)
}

/// Its `pthread_t`, or 0.
fn thread_handle(host: &mut Host, key: ThreadKey) -> Result<u64> {
    Ok(host.engine().thread(key)?.handle)
}
