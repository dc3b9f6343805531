# packaging/build defines the version, the summary, the staging root, and the directory of the scripts.
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w9.gzdio

Name: jobmeter
Version: %{package_version}
Release: 1
Summary: %{package_summary}
License: MIT OR Apache-2.0
AutoReqProv: no
Requires: glibc >= 2.28

%description
%{package_summary}.

%install
cp -a %{root}/. %{buildroot}

%post -f %{scripts}/postinst

%preun -f %{scripts}/prerm

%files
/usr/bin/jobmeter
/usr/lib/systemd/system/*
/usr/share/bash-completion/completions/jobmeter
/usr/share/fish/vendor_completions.d/jobmeter.fish
/usr/share/jobmeter
/usr/share/zsh/site-functions/_jobmeter
%doc /usr/share/doc/jobmeter
%doc /usr/share/man/man1/*
%dir /etc/jobmeter
%config(noreplace) /etc/jobmeter/config.toml
