import sys

from tf_plugin._cli import main

sys.exit(main())
