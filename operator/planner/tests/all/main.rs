//! Questions to the planner about an install that is facts alone.

mod fleet;
mod guard;
mod setbacks;
mod sparing;
