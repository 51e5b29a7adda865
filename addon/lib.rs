//! Links the main crate into a library that Node can load. What it exports is in `src/node/`.

use llm_breakwater as _;
