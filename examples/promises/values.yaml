# The pinned jobs go to hosts 1 to 20 of this form, which need 40 cores each.
host: node%02d
image: busybox
