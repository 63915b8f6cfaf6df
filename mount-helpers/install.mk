# `make install`, `make uninstall` and `make deb`. docs/install.md describes them.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/weightfs
BASH_COMPLETION_DIR ?= $(DATADIR)/bash-completion/completions
ZSH_COMPLETION_DIR ?= $(DATADIR)/zsh/site-functions
# mount(8) looks for its helpers in /sbin, and never in /usr/local/sbin.
MOUNT_HELPER_DIR ?= $(if $(filter /usr/local /usr/local/,$(PREFIX)),/sbin,$(PREFIX)/sbin)
INSTALL ?= install

DOCUMENTS := $(patsubst docs/%,%,$(wildcard docs/*.md docs/*/*.md docs/*.png))

.PHONY: install uninstall deb package

# The second name keeps `mount -t fuse.weightfs` away from mount.fuse3, where -f really mounts.
install: $(PROGRAM) $(SHARED_LIBRARY)
	$(INSTALL) -D -m 755 $(PROGRAM) '$(DESTDIR)$(BINDIR)/weightfs'
	$(INSTALL) -D -m 644 $(SHARED_LIBRARY) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libweightfs.so'
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)' fs/library/weightfs.h
	sed -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' -e 's|@VERSION@|$(VERSION)|' \
		fs/library/weightfs.pc.in | \
		$(INSTALL) -D -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/pkgconfig/weightfs.pc'
	$(if $(DESTDIR),,-test "$$(id -u)" != 0 || ldconfig)
	sed 's|@BINDIR@|$(BINDIR)|' mount-helpers/mount.weightfs | \
		$(INSTALL) -D -m 755 /dev/stdin '$(DESTDIR)$(MOUNT_HELPER_DIR)/mount.weightfs'
	ln -sf mount.weightfs '$(DESTDIR)$(MOUNT_HELPER_DIR)/mount.fuse.weightfs'
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(MANDIR)/man1' docs/weightfs.1
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(MANDIR)/man8' docs/mount.weightfs.8
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)' mount-helpers/fstab.example
	for page in $(DOCUMENTS); do $(INSTALL) -D -m 644 docs/$$page '$(DESTDIR)$(DOCDIR)'/$$page || exit; done
	$(INSTALL) -D -m 644 mount-helpers/completions/weightfs.bash \
		'$(DESTDIR)$(BASH_COMPLETION_DIR)/weightfs'
	$(INSTALL) -D -m 644 mount-helpers/completions/weightfs.zsh \
		'$(DESTDIR)$(ZSH_COMPLETION_DIR)/_weightfs'

uninstall:
	$(RM) '$(DESTDIR)$(BINDIR)/weightfs' \
		'$(DESTDIR)$(LIBDIR)/$(SONAME)' \
		'$(DESTDIR)$(LIBDIR)/libweightfs.so' \
		'$(DESTDIR)$(LIBDIR)/pkgconfig/weightfs.pc' \
		'$(DESTDIR)$(INCLUDEDIR)/weightfs.h' \
		'$(DESTDIR)$(MOUNT_HELPER_DIR)/mount.weightfs' \
		'$(DESTDIR)$(MOUNT_HELPER_DIR)/mount.fuse.weightfs' \
		'$(DESTDIR)$(MANDIR)/man1/weightfs.1' \
		'$(DESTDIR)$(MANDIR)/man8/mount.weightfs.8' \
		'$(DESTDIR)$(BASH_COMPLETION_DIR)/weightfs' \
		'$(DESTDIR)$(ZSH_COMPLETION_DIR)/_weightfs' \
		$(foreach name,$(DOCUMENTS) fstab.example,'$(DESTDIR)$(DOCDIR)/$(name)')
	rmdir $(foreach name,guides reference,'$(DESTDIR)$(DOCDIR)/$(name)') '$(DESTDIR)$(DOCDIR)' 2>/dev/null || true

DEB_MAINTAINER ?= The weightfs project
DEB_DIR ?= $(BUILD)
STAGE = $(DEB_DIR)/deb/debian/weightfs

deb:
	@$(DEPENDENCIES) build deb
	@$(MAKE) $(JOBS) --silent package

# dpkg-shlibdeps names the packages of the libraries that this very binary needs. It insists on
# running beside a debian/control.
package: $(PROGRAM) $(SHARED_LIBRARY)
	$(RM) -r $(DEB_DIR)/deb
	$(INSTALL) -d -m 755 $(STAGE) $(STAGE)/DEBIAN
	$(MAKE) install DESTDIR=$(STAGE) PREFIX=/usr LIBDIR=/usr/lib/$$($(CC) -print-multiarch) \
		ZSH_COMPLETION_DIR=/usr/share/zsh/vendor-completions
	strip $(STAGE)/usr/bin/weightfs $(STAGE)/usr/lib/*/$(SONAME)
	echo 'activate-noawait ldconfig' >$(STAGE)/DEBIAN/triggers
	gzip -9n $(STAGE)/usr/share/man/*/*
	touch $(STAGE)/../control
	libraries=$$(cd $(DEB_DIR)/deb && dpkg-shlibdeps -O debian/weightfs/usr/bin/weightfs) && \
	sed -e 's|@VERSION@|$(VERSION)|' -e 's|@MAINTAINER@|$(DEB_MAINTAINER)|' \
		-e "s|@ARCHITECTURE@|$$(dpkg --print-architecture)|" \
		-e "s|@SIZE@|$$(du -sk $(STAGE) | cut -f 1)|" -e "s#@LIBRARIES@#$${libraries#*=}#" \
		mount-helpers/control.in >$(STAGE)/DEBIAN/control
	cd $(STAGE) && find usr -type f -exec md5sum {} + >DEBIAN/md5sums
	chmod 644 $(STAGE)/DEBIAN/*
	dpkg-deb --root-owner-group --build $(STAGE) $(DEB_DIR)
