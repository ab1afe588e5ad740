/* Units that no record accounts for: those of a warm sandbox, and of a throwaway that has been removed. A mark in the
 * run folder tells a later daemon that they hold nobody's work. */
#pragma once

#include "service/model/sandbox.h"

#define VACANCY_WARM "warm"
#define VACANCY_ENDING "ending"
#define VACANCIES VACANCY_WARM, VACANCY_ENDING

bool vacancy_begin(const Sandbox *sandbox, const char *kind);
void vacancy_end(const Sandbox *sandbox);
/* Stops the units. It waits. */
void vacancy_clear(Sandbox *sandbox);
/* Blank sandboxes for the marks that an earlier daemon left. */
GPtrArray *vacancies_find(void);
