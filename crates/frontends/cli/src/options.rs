//! GDB's options: one dash or two, any unambiguous abbreviation, commands kept in order.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub const USAGE: &str = "\
wavebreak debugs a program's CPU threads and GPU waves together, with GDB's commands.

Usage:
    wavebreak [OPTIONS] [PROGRAM [CORE | PID]]
    wavebreak [OPTIONS] --args PROGRAM [ARGUMENTS...]
    wavebreak [OPTIONS] --launcher=COMMAND PROGRAM [ARGUMENTS...]
    wavebreak [OPTIONS] PROGRAM CORE CORE...
    wavebreak run PROGRAM [ARGUMENTS...]      run on the simulated GPU, with no debugger
    wavebreak check PROGRAM [ARGUMENTS...]    the same, and report races, stray accesses and the \
                         like
    wavebreak doctor [--self-test]            say what is installed and missing, or test the GPU

What to debug:
    --args               the words after PROGRAM are its arguments
    --no-escape-args     the same, but the shell expands them again
    -p, --pid PID        attach to a running process
    -c, --core FILE      open a core file
    --launcher COMMAND   debug every rank that mpirun, srun or torchrun starts, or with
                         'ssh HOST' one program on another machine
    --job PID            attach to every rank of the launcher with this process id
    --job HOST:PID       the same for a launcher on each node, as torchrun has; give it for each
    --slurm-job ID       attach to every rank of a Slurm job, or of its step JOB.STEP
    -s, --symbols FILE   take the program's symbols from this file
    --gpu CHOICE         the GPU to use, such as sim:gfx90a or none (also WAVEBREAK_GPU)
    --seed N             shuffle the order of the simulator's waves, the same way for the same N

Commands, run in the order given:
    -ex COMMAND          run a command
    -x FILE              run the commands in a file
    -iex COMMAND, -ix FILE    the same, before the program is loaded
    -nx                  read no init file; -nh skips only the one in your home
    -batch               exit after the commands, with status 1 if the last one failed
    -batch-silent        the same, printing only errors
    -return-child-result exit with the program's own status

Surroundings:
    -q, --quiet          no greeting
    -tui                 start in the full-screen interface
    -d, --directory DIR  also look for sources there
    --cd DIR             work in this directory
    -t, --tty DEVICE     give the program this terminal
    -i, --interpreter NAME    the interface to speak: console, dap, mi, mi2, mi3 or mi4

    --version, --configuration, --help
";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Command(String),
    File(PathBuf),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub program: Option<PathBuf>,
    pub symbols: Option<PathBuf>,
    /// A second bare word: a core file, or a process id.
    pub core_or_pid: Option<OsString>,
    pub arguments: Vec<OsString>,
    pub expands_arguments: bool,
    pub pid: Option<String>,
    pub core: Option<PathBuf>,
    /// Those of several ranks.
    pub cores: Vec<PathBuf>,
    pub launcher: Option<String>,
    pub jobs: Vec<String>,
    pub slurm_job: Option<String>,
    pub gpu: Option<String>,
    pub interpreter: Option<String>,
    pub early_steps: Vec<Step>,
    pub steps: Vec<Step>,
    pub directories: Vec<String>,
    pub working_directory: Option<PathBuf>,
    pub terminal: Option<String>,
    pub quiet: bool,
    pub full_screen: bool,
    pub batch: bool,
    pub silent: bool,
    pub no_init_files: bool,
    pub no_home_init_file: bool,
    pub return_child_result: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Debug(Box<Options>),
    Help,
    Version,
    Configuration,
}

/// Each option's names, the first being ours for it, and whether it takes a value.
const OPTIONS: &[(&[&str], bool)] = &[
    (&["args"], false),
    (&["batch"], false),
    (&["batch-silent"], false),
    (&["cd"], true),
    (&["command", "x"], true),
    (&["configuration"], false),
    (&["core", "c"], true),
    (&["data-directory", "D"], true),
    (&["directory", "d"], true),
    (&["eval-command", "ex"], true),
    (&["exec", "e", "se"], true),
    (&["gpu"], true),
    (&["help", "h"], false),
    (&["init-command", "ix"], true),
    (&["init-eval-command", "iex"], true),
    (&["interpreter", "i"], true),
    (&["job"], true),
    (&["launcher"], true),
    (&["nh"], false),
    (&["no-escape-args"], false),
    (&["nowindows", "nw", "readnow", "r"], false),
    (&["nx", "n"], false),
    (&["pid", "p"], true),
    (&["quiet", "q", "silent"], false),
    (&["return-child-result"], false),
    (&["seed"], true),
    (&["slurm-job"], true),
    (&["symbols", "s"], true),
    (&["tty", "t"], true),
    (&["tui"], false),
    (&["version", "v"], false),
];

fn find_option(word: &str, name: &str) -> Result<(&'static str, bool), String> {
    let exact = OPTIONS.iter().find(|(names, _)| names.contains(&name));
    let abbreviated: Vec<_> =
        OPTIONS.iter().filter(|(names, _)| names.iter().any(|it| it.starts_with(name))).collect();
    match (exact, abbreviated.as_slice()) {
        (Some((names, takes_value)), _) | (None, [(names, takes_value)]) => {
            Ok((names[0], *takes_value))
        }
        (None, []) => Err(format!("unrecognized option '{word}'")),
        _ => Err(format!("option '{word}' is ambiguous")),
    }
}

fn is_core_file(path: &Path) -> bool {
    const CORE_TYPE: [u8; 2] = [4, 0];
    let mut header = [0; 18];
    let is_read =
        path.is_file() && File::open(path).and_then(|mut it| it.read_exact(&mut header)).is_ok();
    is_read && header.starts_with(b"\x7fELF") && header.ends_with(&CORE_TYPE)
}

pub fn parse_options(words: impl IntoIterator<Item = OsString>) -> Result<Request, String> {
    let mut options = Options::default();
    let mut bare = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let text = wb_sys::text::from_os(&word);
        if text.len() < 2 || !text.starts_with('-') {
            bare.push(word);
            continue;
        }
        let word = text.as_str();
        if word == "--" {
            bare.extend(&mut words);
            break;
        }
        let body = word.strip_prefix("--").unwrap_or(&word[1..]);
        let (name, attached) = body
            .split_once('=')
            .map_or((body, None), |(name, value)| (name, Some(wb_sys::text::to_os(value))));
        let (name, takes_value) = find_option(word, name)?;
        let value: OsString = match attached {
            Some(value) => value,
            None if takes_value => {
                words.next().ok_or_else(|| format!("option '{word}' requires an argument"))?
            }
            None => OsString::new(),
        };
        let text = wb_sys::text::from_os(&value);
        match name {
            "args" | "no-escape-args" => {
                options.expands_arguments = name != "args";
                options.program = Some(
                    words.next().ok_or("`--args' specified but no program specified.")?.into(),
                );
                options.arguments.extend(&mut words);
            }
            "batch" => options.batch = true,
            "batch-silent" => (options.batch, options.silent) = (true, true),
            "cd" => options.working_directory = Some(value.into()),
            "command" => options.steps.push(Step::File(value.into())),
            "configuration" => return Ok(Request::Configuration),
            "core" => options.core = Some(value.into()),
            "directory" => options.directories.push(text),
            "eval-command" => options.steps.push(Step::Command(text)),
            "exec" => options.program = Some(value.into()),
            "gpu" => options.gpu = Some(text),
            "help" => return Ok(Request::Help),
            "init-command" => options.early_steps.push(Step::File(value.into())),
            "init-eval-command" => options.early_steps.push(Step::Command(text)),
            "interpreter" => options.interpreter = Some(text),
            "job" => options.jobs.push(text),
            "launcher" => options.launcher = Some(text),
            "slurm-job" => options.slurm_job = Some(text),
            "nh" => options.no_home_init_file = true,
            "nx" => options.no_init_files = true,
            "pid" => options.pid = Some(text),
            "quiet" => options.quiet = true,
            "return-child-result" => options.return_child_result = true,
            "seed" => options.early_steps.push(Step::Command(format!("set gpu seed {text}"))),
            "symbols" => options.symbols = Some(value.into()),
            "tty" => options.terminal = Some(text),
            "tui" => options.full_screen = true,
            "version" => return Ok(Request::Version),
            // What is left asks GDB for something that is always so here.
            _ => {}
        }
    }
    let mut bare = bare.into_iter();
    options.program = options.program.or_else(|| bare.next().map(PathBuf::from));
    if options.launcher.is_some() {
        options.arguments.extend(&mut bare);
    } else if bare.len() > 1 && bare.as_slice().iter().all(|word| is_core_file(word.as_ref())) {
        options.cores.extend(bare.by_ref().map(PathBuf::from));
    }
    options.core_or_pid = bare.next();
    match bare.next() {
        Some(extra) => Err(format!(
            "unexpected argument '{}': put --args before a program's arguments",
            extra.display()
        )),
        None => Ok(Request::Debug(Box::new(options))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(words: &[&str]) -> Result<Request, String> {
        parse_options(words.iter().map(OsString::from))
    }

    #[test]
    fn commands_keep_their_order_and_args_ends_the_options() {
        let words =
            ["-ex", "a", "--command=b", "-qui", "--eval=c=1", "--args", "prog", "-q", "x y"];
        let Ok(Request::Debug(options)) = parse(&words) else { panic!() };
        assert_eq!(
            options.steps,
            [Step::Command("a".into()), Step::File("b".into()), Step::Command("c=1".into())]
        );
        assert_eq!((options.program, options.quiet), (Some("prog".into()), true));
        assert_eq!(options.arguments, ["-q", "x y"]);
    }

    #[test]
    fn bad_options_are_named() {
        assert_eq!(parse(&["--frob"]), Err("unrecognized option '--frob'".into()));
        assert_eq!(parse(&["-co"]), Err("option '-co' is ambiguous".into()));
        assert_eq!(parse(&["-ex"]), Err("option '-ex' requires an argument".into()));
    }
}
