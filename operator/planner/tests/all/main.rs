//! Questions to the planner about an install that is facts alone.

mod deletion;
mod fleet;
mod forecast;
mod guard;
mod neighbours;
mod setbacks;
mod sparing;
