//! Locking that survives a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A holder's panic must fail that holder alone, and not every later one.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
