// For GLib's own scripts.
#include <glib.h>

int main(void) {
  GList *words = g_list_append(g_list_append(NULL, "one"), "two");
  g_list_free(words); // @end
}
