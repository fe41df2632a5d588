//! One exchange in named phases: admit, read, judge, forward, watch, record.
