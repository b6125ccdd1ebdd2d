from torchfa.cli import main

raise SystemExit(main())
