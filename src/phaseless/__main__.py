from phaseless.cli import main

raise SystemExit(main())
