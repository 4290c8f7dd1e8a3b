//! Python's objects as [`Datum`]s, and back. The caller holds the interpreter's lock.

use super::library::{Raw, api};
use crate::datum::Datum;
use std::any::Any;
use std::ffi::{CStr, CString};
use std::rc::Rc;
use std::sync::Mutex;

const CAPSULE: &CStr = c"wavebreak";

/// A program's bytes that are not UTF-8 survive the journey.
const STRAY_BYTES: &CStr = c"surrogateescape";

/// A list may hold itself.
const MAX_DEPTH: usize = 200;

/// Handles that Python has dropped in another thread, which must not touch their counts.
static ORPHANS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// One reference to an object. It may be dropped without the lock.
pub struct Object(Raw);

impl Object {
    /// Takes over a new reference. `None` for null, when an exception is set.
    pub fn new(raw: Raw) -> Option<Self> {
        (!raw.is_null()).then(|| Self(raw))
    }

    /// # Safety
    /// `raw` is a live object.
    pub unsafe fn shared(raw: Raw) -> Self {
        // SAFETY: by the caller's word.
        unsafe { (api().Py_IncRef)(raw) };
        Self(raw)
    }

    pub fn raw(&self) -> Raw {
        self.0
    }

    pub fn into_raw(self) -> Raw {
        std::mem::ManuallyDrop::new(self).0
    }

    pub fn attribute(&self, name: &CStr) -> Option<Self> {
        // SAFETY: the object is live.
        Self::new(unsafe { (api().PyObject_GetAttrString)(self.0, name.as_ptr()) })
    }

    pub fn call(&self, arguments: Vec<Datum>) -> Option<Self> {
        let arguments = Self::of(Datum::List(arguments))?;
        // SAFETY: both are live, and the second is a tuple.
        Self::new(unsafe { (api().PyObject_CallObject)(self.0, arguments.0) })
    }

    pub fn of(datum: Datum) -> Option<Self> {
        let api = api();
        let parse = |digits: String| {
            let digits = CString::new(digits).ok()?;
            // SAFETY: the string is terminated.
            Self::new(unsafe { (api.PyLong_FromString)(digits.as_ptr(), std::ptr::null_mut(), 10) })
        };
        // SAFETY: each pointer and length is of one live slice, and each container is new.
        unsafe {
            match datum {
                Datum::None => Some(Self::shared(api._Py_NoneStruct as Raw)),
                Datum::Bool(true) => Some(Self::shared(api._Py_TrueStruct as Raw)),
                Datum::Bool(false) => Some(Self::shared(api._Py_FalseStruct as Raw)),
                Datum::Integer(number) => match i64::try_from(number) {
                    Ok(small) => Self::new((api.PyLong_FromLongLong)(small)),
                    Err(_) => parse(number.to_string()),
                },
                Datum::Large(number) => parse(number.to_string()),
                Datum::Float(number) => Self::new((api.PyFloat_FromDouble)(number)),
                Datum::Text(text) => {
                    let bytes = wb_sys::text::to_bytes(&text);
                    let length = bytes.len() as isize;
                    Self::new((api.PyUnicode_DecodeUTF8)(
                        bytes.as_ptr(),
                        length,
                        STRAY_BYTES.as_ptr(),
                    ))
                }
                Datum::Bytes(bytes) => {
                    Self::new((api.PyBytes_FromStringAndSize)(bytes.as_ptr(), bytes.len() as isize))
                }
                Datum::List(items) => {
                    let items: Vec<Self> =
                        items.into_iter().map(Self::of).collect::<Option<_>>()?;
                    let tuple = Self::new((api.PyTuple_New)(items.len() as isize))?;
                    for (index, item) in (0..).zip(items) {
                        (api.PyTuple_SetItem)(tuple.0, index, item.into_raw());
                    }
                    Some(tuple)
                }
                Datum::Record(fields) => {
                    let dictionary = Self::new((api.PyDict_New)())?;
                    for (name, value) in fields {
                        let name = Self::of(Datum::Text(name.into()))?;
                        (api.PyDict_SetItem)(dictionary.0, name.0, Self::of(value)?.0);
                    }
                    Some(dictionary)
                }
                Datum::Handle(handle) => {
                    let boxed = Box::into_raw(Box::new(handle)).cast();
                    Self::new((api.PyCapsule_New)(boxed, CAPSULE.as_ptr(), drop_handle))
                }
                Datum::Object(object) => Some(Self::shared(object.0)),
            }
        }
    }

    /// Only on the debugger's thread, since it shares handles.
    pub fn to_datum(&self) -> Option<Datum> {
        self.to_datum_within(MAX_DEPTH)
    }

    fn to_datum_within(&self, depth: usize) -> Option<Datum> {
        let api = api();
        let address = self.0 as usize;
        if address == api._Py_NoneStruct {
            return Some(Datum::None);
        }
        if address == api._Py_TrueStruct || address == api._Py_FalseStruct {
            return Some(Datum::Bool(address == api._Py_TrueStruct));
        }
        // SAFETY: the object is live, and each function is used on the type that it is for.
        unsafe {
            let ty = Self::new((api.PyObject_Type)(self.0))?;
            let is = |wanted: usize| (api.PyType_IsSubtype)(ty.0, wanted as Raw) != 0;
            if ty.0 as usize == api.PyCapsule_Type
                && (api.PyCapsule_IsValid)(self.0, CAPSULE.as_ptr()) != 0
            {
                let handle = (api.PyCapsule_GetPointer)(self.0, CAPSULE.as_ptr());
                Some(Datum::Handle(Rc::clone(&*handle.cast::<Rc<dyn Any>>())))
            } else if is(api.PyLong_Type) {
                self.integer()
            } else if is(api.PyUnicode_Type) {
                self.text().map(Datum::Text)
            } else if is(api.PyFloat_Type) {
                Some(Datum::Float((api.PyFloat_AsDouble)(self.0)))
            } else if is(api.PyBytes_Type) {
                self.bytes().map(Datum::Bytes)
            } else if depth > 0 && (is(api.PyTuple_Type) || is(api.PyList_Type)) {
                let item = |index| {
                    Self::new((api.PySequence_GetItem)(self.0, index))?.to_datum_within(depth - 1)
                };
                (0..(api.PySequence_Size)(self.0)).map(item).collect::<Option<_>>().map(Datum::List)
            } else {
                Some(Datum::Object(Rc::new(Self::shared(self.0))))
            }
        }
    }

    fn integer(&self) -> Option<Datum> {
        let mut overflow = 0;
        // SAFETY: the object is an integer.
        let small = unsafe { (api().PyLong_AsLongLongAndOverflow)(self.0, &raw mut overflow) };
        if overflow == 0 {
            return Some(Datum::Integer(small.into()));
        }
        // SAFETY: as above.
        let digits = Self::new(unsafe { (api().PyNumber_ToBase)(self.0, 10) })?.text()?;
        let large = || digits.parse().map_or(Datum::Text(digits.clone()), Datum::Large);
        Some(digits.parse().map_or_else(|_| large(), Datum::Integer))
    }

    fn text(&self) -> Option<String> {
        // SAFETY: the object is live; if it is no string, the call fails.
        let encoded = unsafe {
            (api().PyUnicode_AsEncodedString)(self.0, c"utf-8".as_ptr(), STRAY_BYTES.as_ptr())
        };
        Some(wb_sys::text::from_bytes(&Self::new(encoded)?.bytes()?))
    }

    fn bytes(&self) -> Option<Vec<u8>> {
        let mut start = std::ptr::null();
        let mut length = 0;
        // SAFETY: on success the two describe the object's own buffer, which outlives the copy.
        unsafe {
            let status = (api().PyBytes_AsStringAndSize)(self.0, &raw mut start, &raw mut length);
            (status == 0).then(|| std::slice::from_raw_parts(start, length as usize).to_vec())
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        if super::has_ended() {
            return;
        }
        // SAFETY: the reference is ours, and the lock is held while it is given up.
        super::with_lock(|| unsafe { (api().Py_DecRef)(self.0) });
    }
}

unsafe extern "C" fn drop_handle(capsule: Raw) {
    // SAFETY: Python passes one of our capsules, once, and each holds a box.
    unsafe {
        let handle = (api().PyCapsule_GetPointer)(capsule, CAPSULE.as_ptr());
        if super::is_debuggers_thread() {
            drop(Box::from_raw(handle.cast::<Rc<dyn Any>>()));
        } else if let Ok(mut orphans) = ORPHANS.lock() {
            orphans.push(handle as usize);
        }
    }
}

/// On the debugger's thread.
pub fn drop_orphans() {
    for handle in ORPHANS.lock().map(|mut it| std::mem::take(&mut *it)).unwrap_or_default() {
        // SAFETY: `drop_handle` left this box undropped.
        drop(unsafe { Box::from_raw(handle as *mut Rc<dyn Any>) });
    }
}
