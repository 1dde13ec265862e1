"""Migrate, write and query through Django, whose settings belong to a whole process."""

import sys

import django
from django.conf import settings
from django.core.management import call_command
from django.db.models import Count

database = {"NAME": "splicepy", "USER": "splicepy", "HOST": "127.0.0.1", "PORT": sys.argv[1]}
settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}},
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth"],
)
django.setup()
call_command("migrate", verbosity=0)
users = django.apps.apps.get_model("auth.User").objects
users.create(username="ann").groups.create(name="staff")
print(list(users.values_list("username", Count("groups")).iterator()))
