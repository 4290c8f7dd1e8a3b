//! Fetching debug files and sources by build id from debuginfod servers, into the cache that other
//! tools use too. The transfer is curl's, so that proxies and certificates are the system's.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::RwLock;
use std::time::Duration;

use super::debug_file::hex;

static SETTINGS: RwLock<Option<Debuginfod>> = RwLock::new(None);

#[derive(Clone, Debug)]
pub struct Debuginfod {
    /// Nothing is fetched until the user allows it, since a request tells the server what is being
    /// debugged.
    pub enabled: bool,
    /// Separated by spaces.
    pub urls: String,
    pub cache: PathBuf,
}

impl Debuginfod {
    pub fn current() -> Self {
        SETTINGS.read().ok().and_then(|settings| settings.clone()).unwrap_or_else(|| {
            let variable = |name| std::env::var_os(name).map(PathBuf::from);
            let caches = variable("XDG_CACHE_HOME")
                .unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"));
            let cache = variable("DEBUGINFOD_CACHE_PATH")
                .unwrap_or_else(|| caches.join("debuginfod_client"));
            Self {
                enabled: false,
                urls: std::env::var("DEBUGINFOD_URLS").unwrap_or_default(),
                cache,
            }
        })
    }

    /// Applies to modules whose debug information has not been looked for yet.
    pub fn install(self) {
        if let Ok(mut settings) = SETTINGS.write() {
            *settings = Some(self);
        }
    }

    pub(crate) fn debug_file(&self, build_id: &[u8], warn: &dyn Fn(String)) -> Option<PathBuf> {
        self.fetch(build_id, "debuginfo", "debuginfo", warn)
    }

    pub(crate) fn source(&self, build_id: &[u8], path: &Path) -> Option<PathBuf> {
        let bytes = path.as_os_str().as_encoded_bytes();
        let escape = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        let request = format!("source{}", bytes.iter().map(escape).collect::<String>());
        self.fetch(
            build_id,
            &request,
            &format!("source{}", path.to_string_lossy().replace('/', "#")),
            &drop,
        )
    }

    fn fetch(
        &self,
        build_id: &[u8],
        request: &str,
        cached_name: &str,
        warn: &dyn Fn(String),
    ) -> Option<PathBuf> {
        (self.enabled && !build_id.is_empty()).then_some(())?;
        let directory = self.cache.join(hex(build_id));
        let cached = directory.join(cached_name);
        let unfinished = directory.join(format!("unfinished-{}", std::process::id()));
        if let Ok(known) = cached.metadata() {
            // An empty file records that no server had it.
            if known.len() > 0 {
                return Some(cached);
            }
            let age =
                known.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default();
            if age < self.miss_lifetime() {
                return None;
            }
        }
        let mut misses = 0;
        for server in self.urls.split_whitespace() {
            let url =
                format!("{}/buildid/{}/{request}", server.trim_end_matches('/'), hex(build_id));
            let what = if request == "debuginfo" { "debug information" } else { "source" };
            let growing = unfinished.clone();
            let from = format!("Downloading {what} from {server}");
            let _task = crate::progress::Task::begin(move || {
                format!(
                    "{from}: {:.1} MB",
                    growing.metadata().map_or(0.0, |file| file.len() as f64 / 1e6)
                )
            });
            let mut curl = Command::new("curl");
            curl.args([
                "--fail",
                "--silent",
                "--show-error",
                "--location",
                "--globoff",
                "--create-dirs",
                "--write-out",
                "%{http_code}",
            ]);
            curl.args(["--connect-timeout", "10", "--speed-time", "30", "--url", &url, "--output"])
                .arg(&unfinished);
            match curl.stdin(Stdio::null()).output() {
                Ok(output) if output.status.success() => {
                    return std::fs::rename(&unfinished, &cached).ok().map(|()| cached);
                }
                Ok(output) if output.stdout == b"404" => misses += 1,
                Ok(output) => warn(format!(
                    "cannot download from {server}: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                )),
                Err(error) => warn(format!("debuginfod needs curl, which cannot be run: {error}")),
            }
            let _ = std::fs::remove_file(&unfinished);
        }
        // A server that could not be asked may well have it.
        if misses > 0 && misses == self.urls.split_whitespace().count() {
            _ = std::fs::create_dir_all(&directory)
                .and_then(|()| std::fs::write(&unfinished, ""))
                .and_then(|()| std::fs::rename(&unfinished, &cached));
        }
        None
    }

    /// The cache's own setting, which elfutils' tools go by too.
    fn miss_lifetime(&self) -> Duration {
        let setting = std::fs::read_to_string(self.cache.join("cache_miss_s")).unwrap_or_default();
        Duration::from_secs(setting.trim().parse().unwrap_or(600))
    }
}
