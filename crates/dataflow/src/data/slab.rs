//! Arrow's buffers, made serialisable so that chunks can travel between processes.

use std::ops::Deref;

use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An immutable, shared slice.
#[derive(Clone, Debug)]
pub struct Slab<T: ArrowNativeType>(pub ScalarBuffer<T>);

impl<T: ArrowNativeType> Slab<T> {
    pub fn bytes(&self) -> usize {
        size_of_val(&**self)
    }
}

impl<T: ArrowNativeType> Deref for Slab<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: ArrowNativeType> From<Vec<T>> for Slab<T> {
    fn from(values: Vec<T>) -> Self {
        Self(values.into())
    }
}

impl<T: ArrowNativeType> FromIterator<T> for Slab<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl<T: ArrowNativeType + Serialize> Serialize for Slab<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(serializer)
    }
}

impl<'de, T: ArrowNativeType + Deserialize<'de>> Deserialize<'de> for Slab<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}

/// Which of a column's values are not NULL.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<bool>", into = "Vec<bool>")]
pub struct Validity(pub NullBuffer);

impl From<Vec<bool>> for Validity {
    fn from(valid: Vec<bool>) -> Self {
        Self(valid.into())
    }
}

impl From<Validity> for Vec<bool> {
    fn from(validity: Validity) -> Self {
        validity.0.iter().collect()
    }
}
