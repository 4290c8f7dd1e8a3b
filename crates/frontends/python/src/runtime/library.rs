//! Finding libpython, and the functions of it that are used. All but those that start it are in
//! the stable ABI, and the structures that those take are only passed along.

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Names the library to use, in place of the newest that the dynamic linker finds.
const CHOICE: &str = "WAVEBREAK_LIBPYTHON";

const MINOR_VERSIONS: std::ops::RangeInclusive<u32> = 9..=24;

pub type Raw = *mut c_void;

#[repr(C)]
pub struct Method {
    pub name: *const c_char,
    pub function: unsafe extern "C" fn(Raw, Raw) -> Raw,
    pub flags: c_int,
    pub documentation: *const c_char,
}

#[repr(C)]
pub struct Status {
    pub kind: c_int,
    pub function: *const c_char,
    pub message: *const c_char,
    pub exit_code: c_int,
}

macro_rules! api {
    (objects: $($object:ident)*; $(fn $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[expect(non_snake_case, reason = "these are the library's own names")]
        pub struct Api {
            /// The address of each.
            $(pub $object: usize,)*
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            fn find(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of CPython's headers, and the library stays loaded.
                unsafe {
                    Ok(Self {
                        $($object: *library.get::<Raw>(stringify!($object))? as usize,)*
                        $($name: *library.get(stringify!($name))?,)*
                    })
                }
            }
        }
    };
}

api! {
    objects: _Py_NoneStruct _Py_TrueStruct _Py_FalseStruct PyLong_Type PyFloat_Type PyUnicode_Type
        PyBytes_Type PyTuple_Type PyList_Type PyCapsule_Type;
    fn Py_GetVersion() -> *const c_char;
    fn PyPreConfig_InitPythonConfig(*mut c_int);
    fn Py_PreInitialize(*const c_int) -> Status;
    fn PyConfig_InitPythonConfig(*mut u64);
    fn Py_InitializeFromConfig(*const u64) -> Status;
    fn Py_DecodeLocale(*const c_char, *mut usize) -> *mut c_void;
    fn Py_SetProgramName(*const c_void);
    fn Py_FinalizeEx() -> c_int;
    fn Py_IncRef(Raw);
    fn Py_DecRef(Raw);
    fn PyGILState_Ensure() -> c_int;
    fn PyGILState_Release(c_int);
    fn PyEval_SaveThread() -> Raw;
    fn PyEval_RestoreThread(Raw);
    fn Py_CompileString(*const c_char, *const c_char, c_int) -> Raw;
    fn PyImport_ExecCodeModule(*const c_char, Raw) -> Raw;
    fn PyObject_GetAttrString(Raw, *const c_char) -> Raw;
    fn PyObject_SetAttrString(Raw, *const c_char, Raw) -> c_int;
    fn PyObject_CallObject(Raw, Raw) -> Raw;
    fn PyObject_Type(Raw) -> Raw;
    fn PyType_IsSubtype(Raw, Raw) -> c_int;
    fn PyNumber_ToBase(Raw, c_int) -> Raw;
    fn PyCFunction_NewEx(*const Method, Raw, Raw) -> Raw;
    fn PyLong_FromLongLong(i64) -> Raw;
    fn PyLong_FromString(*const c_char, *mut *mut c_char, c_int) -> Raw;
    fn PyLong_AsLongLongAndOverflow(Raw, *mut c_int) -> i64;
    fn PyFloat_FromDouble(f64) -> Raw;
    fn PyFloat_AsDouble(Raw) -> f64;
    fn PyUnicode_DecodeUTF8(*const u8, isize, *const c_char) -> Raw;
    fn PyUnicode_AsEncodedString(Raw, *const c_char, *const c_char) -> Raw;
    fn PyBytes_FromStringAndSize(*const u8, isize) -> Raw;
    fn PyBytes_AsStringAndSize(Raw, *mut *const u8, *mut isize) -> c_int;
    fn PyTuple_New(isize) -> Raw;
    fn PyTuple_SetItem(Raw, isize, Raw) -> c_int;
    fn PySequence_Size(Raw) -> isize;
    fn PySequence_GetItem(Raw, isize) -> Raw;
    fn PyDict_New() -> Raw;
    fn PyDict_SetItem(Raw, Raw, Raw) -> c_int;
    fn PyCapsule_New(*mut c_void, *const c_char, unsafe extern "C" fn(Raw)) -> Raw;
    fn PyCapsule_IsValid(Raw, *const c_char) -> c_int;
    fn PyCapsule_GetPointer(Raw, *const c_char) -> *mut c_void;
    fn PyErr_Clear();
    fn PyErr_Print();
    fn PyErr_SetInterrupt();
    fn PyErr_CheckSignals() -> c_int;
}

pub struct Found {
    pub api: Api,
    /// As `3.11.2`.
    pub version: String,
    pub path: PathBuf,
}

impl Found {
    /// Its own interpreter, by which it finds its standard library. Without that it would go by the
    /// first `python3` on the PATH, which may be another installation's.
    pub fn program(&self) -> Option<PathBuf> {
        let name = format!("python3.{}", minor_version(&self.version)?);
        let has_modules = |prefix: &&Path| {
            ["lib", "lib64"].iter().any(|lib| prefix.join(lib).join(&name).join("os.py").is_file())
        };
        Some(self.path.ancestors().find(has_modules)?.join("bin").join(name))
    }
}

fn minor_version(version: &str) -> Option<u32> {
    version.strip_prefix("3.")?.split('.').next()?.parse().ok()
}

fn open(name: &OsStr) -> Result<Found, String> {
    // SAFETY: loading libpython starts nothing. Its symbols are global for extension modules' sake.
    let library = unsafe { Library::open(Some(name), RTLD_NOW | RTLD_GLOBAL) };
    let describe = |error: libloading::Error| match std::error::Error::source(&error) {
        Some(cause) => cause.to_string(),
        None => error.to_string(),
    };
    let library = library.map_err(describe)?;
    let api = Api::find(&library).map_err(describe)?;
    // SAFETY: the version is a static string, which may be asked for before Python starts.
    let text = unsafe { CStr::from_ptr((api.Py_GetVersion)()) }.to_string_lossy();
    let version = text.split(' ').next().unwrap_or_default().to_owned();
    if minor_version(&version).is_none_or(|minor| minor < *MINOR_VERSIONS.start()) {
        return Err(format!("{} is Python {version}, and 3.9 or later is needed", name.display()));
    }
    // SAFETY: the address is in a loaded library, so its file's name is filled in.
    let file = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(api.Py_GetVersion as *const c_void, &raw mut info);
        Path::new(OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()))
    };
    std::mem::forget(library);
    Ok(Found { api, version, path: file.canonicalize().unwrap_or_else(|_| file.to_owned()) })
}

fn search() -> Result<Found, String> {
    if let Some(name) = std::env::var_os(CHOICE).filter(|name| !name.is_empty()) {
        return open(&name)
            .map_err(|why| format!("The library in {CHOICE} cannot be used: {why}."));
    }
    let mut names = MINOR_VERSIONS.rev().map(|minor| format!("libpython3.{minor}.so.1.0"));
    names.find_map(|name| open(name.as_ref()).ok()).ok_or_else(|| {
        format!(
            "Python scripts need the shared library of Python 3.9 or later. Install libpython3-dev \
             (Debian, Ubuntu) or python3-libs (Fedora, RHEL), or give its path in {CHOICE}."
        )
    })
}

pub fn library() -> Result<&'static Found, String> {
    static FOUND: OnceLock<Result<Found, String>> = OnceLock::new();
    FOUND.get_or_init(search).as_ref().map_err(String::clone)
}

/// The version and the path of the library that scripts would use, or else what to install.
pub fn describe_library() -> Result<String, String> {
    library().map(|found| format!("{} ({})", found.version, found.path.display()))
}

/// Only for code that runs once Python has started.
pub fn api() -> &'static Api {
    &library().expect("Python has started, so its library is loaded").api
}
