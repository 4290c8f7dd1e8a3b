//! Work that may take long enough for a person to want to hear of it.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Work that ends sooner is never shown.
const DELAY: Duration = Duration::from_millis(400);
const INTERVAL: Duration = Duration::from_millis(100);

type Describe = Arc<dyn Fn() -> String + Send + Sync>;

struct State {
    tasks: Vec<(Instant, Describe)>,
    /// Replaces the line that it last showed. An empty one takes that away.
    show: Option<fn(&str)>,
    is_shown: bool,
}

static STATE: Mutex<State> = Mutex::new(State { tasks: Vec::new(), show: None, is_shown: false });
static BEGUN: Condvar = Condvar::new();

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The work lasts until this is dropped.
pub struct Task(Describe);

impl Task {
    /// `describe` is called from another thread, and says how far the work has come.
    pub fn begin(describe: impl Fn() -> String + Send + Sync + 'static) -> Self {
        let describe: Describe = Arc::new(describe);
        state().tasks.push((Instant::now(), Arc::clone(&describe)));
        BEGUN.notify_one();
        Self(describe)
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let mut state = state();
        state.tasks.retain(|(_, describe)| !Arc::ptr_eq(describe, &self.0));
        if let Some(show) = state.show
            && std::mem::take(&mut state.is_shown)
        {
            show("");
        }
    }
}

/// From now on, the latest of the tasks that have gone on for a while is given to `show` several
/// times a second.
pub fn show_with(show: fn(&str)) -> std::io::Result<()> {
    state().show = Some(show);
    let report = move || {
        loop {
            drop(BEGUN.wait_while(state(), |state| state.tasks.is_empty()));
            std::thread::sleep(INTERVAL);
            let mut state = state();
            if let Some((_, describe)) =
                state.tasks.iter().rfind(|(start, _)| start.elapsed() > DELAY)
            {
                show(&describe());
                state.is_shown = true;
            }
        }
    };
    std::thread::Builder::new().name("progress".into()).spawn(report).map(drop)
}
