//! Arrow's buffers, as types of our own, which can be [serialised](super::travel).

use std::ops::Deref;

use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;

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

/// Which of a column's values are not NULL.
#[derive(Clone, Debug)]
pub struct Validity(pub NullBuffer);

impl From<Vec<bool>> for Validity {
    fn from(valid: Vec<bool>) -> Self {
        Self(valid.into())
    }
}
