//! Who uses NFD's labels, and what a change would do to them. No I/O.
