//! Following a path from a frame's variable.

use wb_cpython::{Array, Contents, Object, Python};

use super::arrays::{self, Cut};
use super::parse::{Operand, Path, Start, Step, Subscript};
use super::values;
use crate::{Context, Error, Result, Value};

/// Where a path has led so far.
enum Reached {
    Object(Object),
    /// A part of an array.
    Part(Array),
    Integer(i64),
    Shape(Vec<u64>),
}

#[derive(PartialEq)]
enum Key {
    Integer(i64),
    Text(String),
}

/// The selected Python frame.
pub(super) struct Evaluator<'a> {
    pub python: Python<'a>,
    pub frame: u64,
}

pub(crate) fn evaluate(path: &Path, cx: &dyn Context) -> Result<Value> {
    let evaluator = Evaluator::new(cx)?;
    match evaluator.follow(path)? {
        Reached::Object(object) => values::of_object(&evaluator.python, object, values::limits(cx)),
        Reached::Part(array) => arrays::value(&array, cx),
        Reached::Integer(integer) => Ok(values::integer(integer)),
        Reached::Shape(lengths) => Ok(values::shape(&lengths)),
    }
}

/// A local or a global, whose name need not be one that an expression could have.
pub fn variable(name: &str, cx: &dyn Context) -> Result<Value> {
    let evaluator = Evaluator::new(cx)?;
    values::of_object(&evaluator.python, evaluator.variable(name)?, values::limits(cx))
}

pub(super) fn is_defined(name: &str, cx: &dyn Context) -> bool {
    let found = Evaluator::new(cx).and_then(|it| it.variable(name));
    !matches!(found, Err(Error::UnknownName(_)))
}

impl<'a> Evaluator<'a> {
    pub fn new(cx: &'a dyn Context) -> Result<Self> {
        let frame = cx.frame().and_then(|frame| Some(frame.interpreted()?.address));
        match (frame, Python::find(cx.program(), cx.machine())) {
            (Some(frame), Some(python)) => Ok(Self { python: python?, frame }),
            _ => bail!("No Python frame is selected."),
        }
    }

    fn variable(&self, name: &str) -> Result<Object> {
        let unknown = || Error::UnknownName(format!("No name \"{name}\" in this Python frame."));
        match self.python.locals(self.frame)?.into_iter().find(|local| local.name == name) {
            Some(local) => local.value.ok_or_else(|| error!("\"{name}\" has no value here.")),
            None => self.python.global(self.frame, name)?.ok_or_else(unknown),
        }
    }

    fn follow(&self, path: &Path) -> Result<Reached> {
        let mut reached = match &path.start {
            Start::Name(name) => Reached::Object(self.variable(name)?),
            Start::Length(inner) => Reached::Integer(self.length(&self.follow(inner)?)? as i64),
        };
        for step in &path.steps {
            reached = match step {
                Step::Attribute(name) => self.attribute(&reached, name)?,
                Step::Subscripts(subscripts) => self.subscript(&reached, subscripts)?,
            };
        }
        Ok(reached)
    }

    fn array(&self, reached: &Reached) -> Result<Option<Array>> {
        Ok(match reached {
            Reached::Part(array) => Some(array.clone()),
            &Reached::Object(object) => match self.python.contents(object)? {
                Contents::Array(array) => Some(array),
                _ => None,
            },
            _ => None,
        })
    }

    fn length(&self, reached: &Reached) -> Result<u64> {
        use Contents::*;
        let length = match (self.array(reached)?, reached) {
            (Some(array), _) => array.axes.first().map(|axis| axis.length),
            (_, Reached::Shape(lengths)) => Some(lengths.len() as u64),
            (_, &Reached::Object(object)) => match self.python.contents(object)? {
                Text(length) | Bytes(length) | Tuple(length) | List(length) | Dict(length)
                | Set(length) => {
                    self.python.require_built_in(object, "__len__")?;
                    Some(length)
                }
                _ => Option::None,
            },
            _ => Option::None,
        };
        length.ok_or_else(|| error!("That has no stored length."))
    }

    fn attribute(&self, reached: &Reached, name: &str) -> Result<Reached> {
        match (self.array(reached)?, name, reached) {
            (Some(array), "shape", _) => {
                Ok(Reached::Shape(array.axes.iter().map(|axis| axis.length).collect()))
            }
            (Some(array), "ndim", _) => Ok(Reached::Integer(array.axes.len() as i64)),
            // It is the way to the one element of an array with no axes.
            (Some(array), "data", _) => Ok(Reached::Part(array)),
            (_, _, &Reached::Object(object)) => {
                self.python.require_built_in(object, "__getattribute__")?;
                Ok(Reached::Object(self.python.attribute(object, name)?))
            }
            _ => bail!("That has no stored attribute '{name}'."),
        }
    }

    fn key_of(&self, object: Object) -> Result<Option<Key>> {
        Ok(match self.python.contents(object)? {
            Contents::Bool(truth) => Some(Key::Integer(truth.into())),
            Contents::Int(digits) => digits.parse().ok().map(Key::Integer),
            Contents::Text(_) => Some(Key::Text(self.python.whole_text(object)?)),
            _ => None,
        })
    }

    fn key(&self, operand: &Operand) -> Result<Key> {
        let key = match operand {
            Operand::Integer(integer) => Some(Key::Integer(*integer)),
            Operand::Text(text) => Some(Key::Text(text.clone())),
            Operand::Path(path) => match self.follow(path)? {
                Reached::Integer(integer) => Some(Key::Integer(integer)),
                Reached::Object(object) => self.key_of(object)?,
                _ => None,
            },
        };
        key.ok_or_else(|| error!("A subscript must be an integer or a string."))
    }

    fn index(&self, operand: &Operand) -> Result<i64> {
        match self.key(operand)? {
            Key::Integer(index) => Ok(index),
            Key::Text(_) => bail!("The subscript must be an integer."),
        }
    }

    fn cut(&self, subscript: &Subscript) -> Result<Cut> {
        let bound = |bound: &Option<Operand>| bound.as_ref().map(|it| self.index(it)).transpose();
        Ok(match subscript {
            Subscript::Key(operand) => Cut::Index(self.index(operand)?),
            Subscript::Slice([start, stop, step]) => {
                Cut::Slice([bound(start)?, bound(stop)?, bound(step)?])
            }
        })
    }

    fn subscript(&self, reached: &Reached, subscripts: &[Subscript]) -> Result<Reached> {
        if let Some(array) = self.array(reached)? {
            let cuts: Vec<Cut> = subscripts.iter().map(|it| self.cut(it)).collect::<Result<_>>()?;
            return Ok(Reached::Part(arrays::cut(&array, &cuts)?));
        }
        let [Subscript::Key(operand)] = subscripts else {
            bail!("Only arrays and tensors can be sliced, or given several subscripts.");
        };
        let position = |length| arrays::position(self.index(operand)?, length);
        let object = match reached {
            Reached::Shape(lengths) => {
                return Ok(Reached::Integer(
                    lengths[position(lengths.len() as u64)? as usize] as i64,
                ));
            }
            &Reached::Object(object) => object,
            _ => bail!("A number has no subscripts."),
        };
        self.python.require_built_in(object, "__getitem__")?;
        match self.python.contents(object)? {
            Contents::List(length) | Contents::Tuple(length) => {
                Ok(Reached::Object(self.python.item(object, position(length)?)?))
            }
            Contents::Dict(_) => {
                let wanted = Some(self.key(operand)?);
                for (key, value) in self.python.dict_items(object)? {
                    let key = match self.python.contents(key)? {
                        // 1.0 and 1 are one key.
                        Contents::Float(number) if number.fract() == 0.0 && number.abs() < 1e18 => {
                            Some(Key::Integer(number as i64))
                        }
                        _ => self.key_of(key)?,
                    };
                    if key == wanted {
                        return Ok(Reached::Object(value));
                    }
                }
                bail!("The dictionary has no such key.")
            }
            _ => bail!("Only lists, tuples, dictionaries and arrays can be given subscripts."),
        }
    }
}
