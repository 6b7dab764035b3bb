/* Linux maps a binary in blocks of 64 KiB or more, so code that never runs is resident if it lies beside
 * code that does. This keeps such code together. A wrong or missing name costs memory, and nothing else. */
SECTIONS {
  .text.rarely_run : {
    /* Only for subcommands. */
    *(.text.*similar* .text.*annotate_snippets* .text.*clap_complete* .text.*encoding_rs*)
    /* Only for some kubeconfigs, and for backtraces. */
    *(.text.*regex_* .text.*aho_corasick* .text.*jsonpath_rust* .text.*gimli* .text.*addr2line* .text.*rustc_demangle*)
    /* Only for a kubeconfig, which a pod has none of. */
    *(.text.*serde_saphyr* .text.*granit_parser*)
  }
} INSERT AFTER .text;
