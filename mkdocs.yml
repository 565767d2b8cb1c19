site_name: leaklab
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [docs/site/hooks.py]
exclude_docs: site/
theme: { name: readthedocs, highlightjs: false, navigation_depth: 2 }
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
not_in_nav: project/
nav:
  - Start:
      - index.md
      - installing.md
      - tutorial.md
      - choosing.md
  - Gating firmware:
      - gate.md
      - constant-time.md
      - harden.md
      - manifest.md
      - firmware.md
      - libraries.md
  - What a result means:
      - statistics.md
      - models.md
      - silicon.md
      - fitting.md
      - engines.md
  - Research:
      - attacks.md
      - traces.md
      - workflows.md
      - python.md
  - Bundled schemes:
      - mlkem.md
      - kyber.md
      - aes.md
      - rekeying.md
      - isap.md
      - hwcrypt.md
      - pairing.md
      - elgamal.md
  - Look it up:
      - commands.md
      - functions.md
      - glossary.md
      - troubleshooting.md
      - formats.md
      - performance.md
      - project/CHANGELOG.md
  - Working on leaklab:
      - architecture.md
      - extending.md
